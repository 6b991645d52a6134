"""What the links around a pair say about it. Every feature but the degrees is 0 where they say nothing."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from scipy.sparse.csgraph import connected_components

from mmsbjax.network.pairs import Nodes, distinct, find
from mmsbjax.prediction.cases import Features, in_parts
from mmsbjax.prediction.graph import EITHER, RECEIVED, SENT, Graph
from mmsbjax.prediction.sparse import Overlap, Table, rows_of, strongest
from mmsbjax.threads import map_on_threads

WIDEST = 256  # of a node's neighbours lead further
ALIKE, SHARPNESS = 32, 6  # the nodes that vote, and the power of their likeness that weights them
SPARSE, REACHED, DAMPING = 8, 64, 0.7  # long walks are for a mean degree below the first, and keep so many nodes
MOST_PRODUCTS = 5e7  # for a table of all nodes, beyond which its feature is done without
NODES_AT_ONCE = 512

VOTES, SHORT_WALKS, LONG_WALKS = ("like senders", "like receivers"), "short walks", "long walks"
STEPS = {SHORT_WALKS: 2, LONG_WALKS: 6}  # from each end
ISOLATION = ("source's isolation", "target's isolation")
STANDING = ("source's neighbours", "target's neighbours")
ORIENTATIONS = ("both send to", "source to target through", "target to source through", "both receive from")
SHARED = ("common neighbours", "allocation", "cosine", *ORIENTATIONS)


@dataclass(frozen=True)
class Neighbourhood:
    graph: Graph

    def affordable(self) -> set[str]:
        """The features that look beyond common neighbours, and suit a graph of this size."""
        lengths, found = np.minimum(self.graph.table.lengths, WIDEST), {*STANDING}
        if lengths @ self.graph.table.lengths.astype(float) <= MOST_PRODUCTS * (1 + self.graph.directed):
            found |= {*VOTES, *ISOLATION, SHORT_WALKS}
        if lengths.sum() < min(SPARSE * np.count_nonzero(lengths), 4 * MOST_PRODUCTS / REACHED / STEPS[LONG_WALKS]):
            found.add(LONG_WALKS)
        return found

    def features(self, source: Nodes, target: Nodes, far: Container[str]) -> Features:
        features = in_parts(self._near, source, target)
        for end, (own, other) in enumerate([(source, target), (target, source)]):
            if VOTES[end] in far:
                nodes, rows = np.unique(own, return_inverse=True)
                features |= in_parts(partial(self._votes, end, Table(self.alike(end, nodes))), rows, other)
        for name in filter(far.__contains__, STEPS):
            nodes, table = self.get_reach_table(name, np.concatenate([source, target]))
            features |= in_parts(
                partial(_walks, name, table), *(np.searchsorted(nodes, end) for end in (source, target))
            )
        for end, nodes in enumerate((source, target)):
            if ISOLATION[end] in far:
                features[ISOLATION[end]] = self.isolation[nodes]
            if STANDING[end] in far:
                features[STANDING[end]] = self._standing[nodes]
        return features

    def alike(self, end: int, nodes: Nodes) -> sp.csr_array:
        """Each node's share of the vote, for the nodes whose links at that end are most like its own."""
        rows, columns = self._profiles[end * self.graph.directed]

        def vote_shares(nodes: Nodes) -> sp.csr_array:
            cosines = rows[nodes] @ columns
            cosines.data *= cosines.indices != np.repeat(nodes, np.diff(cosines.indptr))
            shares = strongest(cosines, ALIKE)
            shares.data **= SHARPNESS
            shares.data /= shares.sum(axis=1)[rows_of(shares)] + 1e-12
            return shares

        return _by_blocks(vote_shares, nodes)

    def get_reach_table(self, name: str, nodes: Nodes) -> tuple[Nodes, sp.csr_array]:
        """Sorted nodes that include `nodes`, and their `reach`. The last table is kept, and serves again if it can."""
        nodes, cached = distinct(nodes), self._reach_tables.get(name)
        if cached is None or (find(cached[0], nodes) < 0).any():
            cached = self._reach_tables[name] = nodes, self.reach(name, nodes).sorted_indices()
        return cached

    def reach(self, name: str, nodes: Nodes) -> sp.csr_array:
        """The damped sum of the walks from each node. Two of these meet in the middle."""

        def walk(nodes: Nodes) -> sp.csr_array:
            shape, starts = (len(nodes), self.graph.nodes + 1), np.arange(len(nodes) + 1)
            start = reach = sp.csr_array((np.ones(len(nodes), np.float32), nodes, starts), shape)
            for _ in range(STEPS[name]):
                # This adds `start` within the product, which spares a pass over its large result.
                reach = strongest(sp.hstack([reach, start], format="csr") @ self._step, REACHED)
            return reach

        return _by_blocks(walk, nodes)

    def _near(self, source: Nodes, target: Nodes) -> Features:
        graph, (overlap, between) = self.graph, self.graph.common(source, target)
        own, other, common = graph.degrees[:, source], graph.degrees[:, target], graph.count(overlap)
        features = {
            "source sends": np.log1p(own[SENT]),
            "target receives": np.log1p(other[RECEIVED]),
            "common neighbours": np.log1p(common),
            "allocation": np.log1p(50 * graph.allocation(overlap, between)),
            "cosine": _root_cosine(common, own[EITHER], other[EITHER]),
        }
        if not graph.directed:
            return features
        features |= {"source receives": np.log1p(own[RECEIVED]), "target sends": np.log1p(other[SENT])}
        for end, degrees in ("source", own), ("target", other):
            features[f"{end} is mutual"] = (
                2 * (degrees[SENT] + degrees[RECEIVED] - degrees[EITHER]) / (1 + degrees[EITHER])
            )
        left, right = ([way[entries] for way in (graph.sent, graph.received)] for entries in overlap[1:3])
        for name, (first, second) in zip(ORIENTATIONS, product((SENT, RECEIVED), repeat=2), strict=True):
            features[name] = _root_cosine(overlap.total(left[first] * right[second]), own[first], other[second])
        return features

    def _votes(self, end: int, alike: Table, rows: Nodes, other: Nodes) -> Features:
        overlap = Overlap.of(alike, rows, self.graph.table, other)
        linked = (self.graph.received, self.graph.sent)[end][overlap.right]
        return {VOTES[end]: np.sqrt(overlap.total(alike.matrix.data[overlap.left] * linked))}

    @cached_property
    def _reach_tables(self) -> dict[str, tuple[Nodes, sp.csr_array]]:
        return {}

    @cached_property
    def _profiles(self) -> list[tuple[sp.csr_array, sp.csr_array]]:
        """For each end, the nodes' links at unit length, as rows and as columns. A hub says little of likeness."""
        graph, ways = self.graph, (self.graph.sent, self.graph.received)
        roots = (graph.degrees + np.float32(1e-9)) ** -0.5

        def build_profiles(end: int) -> tuple[sp.csr_array, sp.csr_array]:
            rows, columns = graph.matrix(ways[end], rows=roots[end]), graph.matrix(ways[1 - end], columns=roots[end])
            return strongest(rows, WIDEST), strongest(columns, WIDEST)

        return map_on_threads(build_profiles, range(1 + graph.directed))

    @cached_property
    def _standing(self) -> Float[np.ndarray, "nodes"]:
        """The mean log degree of each node's neighbours."""
        degrees = self.graph.degrees[EITHER]
        return self.graph.summed(self.graph.either, np.log1p(degrees)) / (degrees + 1e-9)

    @cached_property
    def isolation(self) -> Float[np.ndarray, "nodes"]:
        """Higher in a smaller component, which may be cut off only by the links that are missing."""
        component = connected_components(self.graph.matrix(self.graph.either), connection="strong")[1]
        return (np.bincount(component) ** -0.5)[component]

    @cached_property
    def _step(self) -> sp.csr_array:
        roots = (self.graph.degrees[EITHER] + np.float32(1e-9)) ** -0.5
        step = strongest(self.graph.matrix(self.graph.either, DAMPING * roots, roots), WIDEST)
        return sp.vstack([step, sp.eye_array(len(roots), dtype=np.float32, format="csr")], format="csr")


def _walks(name: str, reach: sp.csr_array, source: Nodes, target: Nodes) -> Features:
    """No row is long, so merging two costs less than looking one up in the other."""
    return {name: np.log1p(1e5 * ((reach[source] * reach[target]) @ np.ones(reach.shape[1])))}


def _root_cosine(paths: np.ndarray, first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, "pairs"]:
    return np.sqrt(paths / np.sqrt((1 + first) * (1 + second)))


def _by_blocks(rows_for: Callable[[Nodes], sp.csr_array], nodes: Nodes) -> sp.csr_array:
    return sp.vstack(map_on_threads(rows_for, np.array_split(nodes, len(nodes) // NODES_AT_ONCE + 1)), format="csr")
