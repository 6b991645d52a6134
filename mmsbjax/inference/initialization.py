"""Initial values from the data: k-means on a spectral embedding of the regularized adjacency matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from mmsbjax.inference import spectral
from mmsbjax.inference.alignment import match_overlap
from mmsbjax.inference.kmeans import cluster_points
from mmsbjax.inference.merging import Flows
from mmsbjax.inference.spectral import Entries, RegularizedMatrix, Vectors
from mmsbjax.models.base import InitialValues
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.network import sides
from mmsbjax.numerics.random import Key, to_numpy_rng
from mmsbjax.threads import map_on_threads

# No one embedding suits every network, so chains take turns. "communities" keeps the largest positive eigenvalues of
# the symmetrized matrix, "directed" the singular vectors, and "mixing" the eigenvalues that are largest in size.
EMBEDDINGS = ("communities", "directed", "mixing", "directed")
MAX_POWER_ROUNDS, MIN_SPECTRAL_GAP = 12, 0.3
KMEANS_RESTARTS = 3

type Labels = Int[np.ndarray, "nodes"]
type Grouping = Float[np.ndarray, "nodes groups"]


@dataclass(frozen=True)
class InitializationGraph:
    """A network as clustering sees it. A weighted edge counts for the events that are likely behind it."""

    data: LinkData  # not padded
    entries: Entries  # an undirected edge is here in both directions
    shape: Shape

    @classmethod
    def from_data(cls, data: LinkData, shape: Shape) -> Self:
        entries = Entries(data.source, data.target, get_edge_events(data))
        if not (mask := data.exposure_fraction > 0).all():
            entries = Entries._make(column[mask] for column in entries)
        return cls(data, entries if data.directed else add_transpose(entries), shape)

    @cached_property
    def adjacency(self) -> sp.csr_array:
        return sp.csr_array((self.entries.value, self.entries[:2]), (self.data.num_nodes,) * 2)

    @cached_property
    def degrees(self) -> list[Float[np.ndarray, "nodes"]]:
        """Sent, then received."""
        return [np.bincount(node, self.entries.value, self.data.num_nodes) for node in self.entries[:2]]

    def get_matrix(self, symmetrize: bool) -> RegularizedMatrix:
        return self._symmetrized_matrix if symmetrize and self.data.directed else self._matrix

    def count_block_edges(self, partition: Labels | Grouping) -> Flows:
        """The edges from each group to each. Soft memberships divide an edge among the blocks."""
        if partition.ndim == 2:
            return (partition.T @ (self.adjacency @ partition)).astype(float)
        size, (source, target, value) = self.shape.total, self.entries
        return np.bincount((partition * size)[source] + partition[target], value, size**2).reshape(size, size)

    @cached_property
    def _matrix(self) -> RegularizedMatrix:
        return RegularizedMatrix(self.entries, (self.data.num_nodes,) * 2)

    @cached_property
    def _symmetrized_matrix(self) -> RegularizedMatrix:
        return RegularizedMatrix(self.entries, (self.data.num_nodes,) * 2, symmetrize=True)


def get_edge_events(data: LinkData) -> Float[np.ndarray, "edges"]:
    return np.ones(len(data.source), np.float32) if data.weights is None else data.weights.estimate_event_counts()


def add_transpose(entries: Entries) -> Entries:
    return Entries._make(map(np.concatenate, zip(entries, entries.transpose(), strict=True)))


def initialize_spectrally(keys: Key | Sequence[Key], graph: InitializationGraph) -> list[InitialValues]:
    """Initial values for each key, from a clustering of its own, with like clusters under like labels."""
    size = graph.shape.total

    def cluster(index: int) -> Labels:
        return cluster_spectrally(keys[index], graph, EMBEDDINGS[index % len(EMBEDDINGS)])

    def build_aligned(labels: Labels) -> InitialValues:
        overlap = np.bincount(clusterings[0] * size + labels, minlength=size**2).reshape(size, size).astype(float)
        return build_initial_values(np.argsort(match_overlap(overlap, graph.shape.split))[labels], graph)

    clusterings = map_on_threads(cluster, range(len(keys)))
    return map_on_threads(build_aligned, clusterings)


def cluster_spectrally(key: Key, graph: InitializationGraph, kind: str, is_approximate: bool = False) -> Labels:
    """If `is_approximate`, k-means runs once, and the embedding may stop without a spectral gap.

    Two modes have only the "directed" embedding, and are clustered apart.
    """
    rng, data, shape = to_numpy_rng(key), graph.data, graph.shape
    embedding, labels = None, np.empty(data.num_nodes, int)
    if shape.width > 1 and len(graph.entries.row):
        embedding = _embed_nodes(rng, graph, "directed" if shape.two_mode else kind, is_approximate)
    for side, mask in enumerate(sides.ends(data.sides, data.num_nodes)[: 1 + shape.two_mode]):
        if embedding is None:
            labels[mask] = rng.integers(shape[side], size=mask.sum())
        else:
            points = embedding[mask] if shape.two_mode else embedding
            labels[mask] = cluster_points(rng, points, shape[side], 1 if is_approximate else KMEANS_RESTARTS)
        labels[mask] += side * shape.sending
    return labels


def build_initial_values(partition: Labels | Grouping, graph: InitializationGraph) -> InitialValues:
    data, shape = graph.data, graph.shape
    block_edges = graph.count_block_edges(partition)[: shape.sending, -shape.receiving :] / (1 if data.directed else 2)
    grouping = partition if partition.ndim == 2 else np.eye(shape.total, dtype=np.float32)[partition]
    return InitialValues(grouping, block_edges, graph.degrees[0], graph.degrees[1], data, shape)


def _embed_nodes(
    rng: np.random.Generator, graph: InitializationGraph, kind: str, is_approximate: bool
) -> Float[np.ndarray, "nodes dims"]:
    """Each node as a point of length 1, or 0 if it has no edge."""
    matrix, num_groups = graph.get_matrix(symmetrize=kind != "directed"), graph.shape.width

    def amplify_positive(vectors: Vectors) -> Vectors:
        # Eigenvalue x becomes x (x + 1): positive ones grow, and negative ones stay within a quarter of 0.
        return matrix.multiply(matrix.multiply(vectors), shift=1)

    amplify = amplify_positive if kind == "communities" else matrix.multiply_gram
    basis, min_gap = matrix.sample_basis(rng, num_groups), 0 if is_approximate else MIN_SPECTRAL_GAP
    basis = spectral.iterate_subspace(basis, amplify, MAX_POWER_ROUNDS, num_groups, min_gap)
    image = matrix.multiply(basis)
    projection = spectral.compute_inner_products(basis if kind == "communities" else image, image)
    rotation = np.linalg.eigh(projection)[1][:, -num_groups:]
    parts = [spectral.rotate(basis, rotation)]
    if kind == "directed":
        parts.append(spectral.orthonormalize(spectral.rotate(image, rotation))[0])
    embedding = np.hstack([np.asarray(part)[: graph.data.num_nodes] for part in parts])
    embedding /= np.sqrt(np.einsum("nd,nd->n", embedding, embedding))[:, None] + 1e-12
    return embedding
