"""A network as the arrays that models and kernels read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from mmsbjax.models.covariates import Design
from mmsbjax.models.weights import Weights
from mmsbjax.network import Network, sides
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.pairs import key_ends, pair_keys
from mmsbjax.network.sides import Sides
from mmsbjax.numerics.arrays import get_capacity, get_namespace, pad
from mmsbjax.numerics.random import Key, fold_in

TILE_SIZE = 1 << 14  # edges are ordered by runs of so many targets, whose rows then stay in the cache
MAX_VISITED_PAIRS_PER_EDGE = 8  # beyond this, simulating a replicate network costs less than visiting missing pairs
MAX_CELLS_PER_MISSING_PAIR = 16  # a mask of all pairs is then at most twice the size of the list


class Edges(NamedTuple):
    """The columns that describe each edge. Padding, selection and sharding treat all of them alike."""

    source: Int[Any, "edges"]
    target: Int[Any, "edges"]
    counts: Float[Any, "edges"] | None = None  # the weight in whole units, if weights are modelled
    layer: Int[Any, "edges"] | None = None  # reserved for kinds of link; no likelihood reads it


class MissingPairs(NamedTuple):
    """Unobserved pairs, sorted; an undirected pair is here in both directions."""

    source: Int[Any, "pairs"]
    target: Int[Any, "pairs"]
    row_starts: Int[Any, "nodes+1"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LinkData:
    """What a model is given as `data`. Nodes are indices into `network.nodes`.

    An edge is a linked pair in one interval; a static network is one interval. Every pair that is neither an edge nor
    unobserved is absent.
    """

    edges: Edges
    exposure_fraction: Float[Any, "edges"]  # of the edge's interval; 0 masks the edge out
    exposure: Float[Any, ""]  # the number of edges, at least 1
    node_mask: Bool[Any, "nodes"]  # every pair of a masked node is unobserved
    directed: bool = field(metadata={"static": True})
    missing_pairs: MissingPairs | None = None
    buckets: HiddenBuckets | None = None
    used_sizes: tuple[Any, Any] | None = None  # the numbers of nodes and edges before the padding, if there is any
    min_dispersion: Float[Any, ""] | None = None  # if the edges have counts
    sides: Sides | None = None  # if there are two modes
    design: Design | None = None  # the attributes that a prior uses
    has_few_missing: bool = field(default=False, metadata={"static": True})  # so a sweep visits each missing pair
    shard_axis: str | None = field(default=None, metadata={"static": True})  # if this is one device's shard

    @classmethod
    def from_pairs(
        cls,
        num_nodes: int,
        pairs: Int[np.ndarray, "edges 2"],
        *,
        directed: bool = True,
        unobserved: Int[np.ndarray, "pairs 2"] | None = None,
        buckets: HiddenBuckets | None = None,
        weights: Weights | None = None,
        sides: Sides | None = None,
    ) -> Self:
        missing = None if unobserved is None else _list_pairs(num_nodes, unobserved, directed, buckets)
        num_visited = 0 if missing is None or buckets is not None else len(missing.source)
        return cls(
            edges=Edges(pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.int32)),
            exposure_fraction=np.ones(len(pairs), np.float32),
            exposure=np.float32(max(len(pairs), 1)),
            node_mask=np.ones(num_nodes, bool),
            directed=directed,
            missing_pairs=missing,
            has_few_missing=0 < num_visited <= MAX_VISITED_PAIRS_PER_EDGE * len(pairs),
            buckets=buckets,
            sides=sides,
        ).with_weights(weights)

    @classmethod
    def from_network(cls, network: Network) -> Self:
        return cls.from_pairs(
            len(network.nodes),
            network.pairs,
            directed=network.directed,
            unobserved=network.unobserved if len(network.unobserved) else None,
            buckets=HiddenBuckets.of(network.holdout, network.nodes),
            sides=sides.of(network.nodes),
        )

    @property
    def source(self) -> Int[Any, "edges"]:
        return self.edges.source

    @property
    def target(self) -> Int[Any, "edges"]:
        return self.edges.target

    @property
    def weights(self) -> Weights | None:
        return None if self.edges.counts is None else Weights(self.edges.counts, self.min_dispersion)

    @property
    def two_mode(self) -> bool:
        return self.sides is not None

    @property
    def edge_mask(self) -> Bool[Any, "edges"]:
        """False for the padding, and for an edge with no exposure."""
        num_edges = get_namespace(self.num_used_edges).asarray(self.num_used_edges)
        index = get_namespace(self.source, num_edges).arange(self.source.shape[-1])
        return (self.exposure_fraction > 0) & (index < num_edges[..., None])

    @property
    def endpoint_mask(self) -> Bool[Any, "nodes endpoints"]:
        """Whether each node can send and, with two modes, whether it can receive. One column may serve both."""
        return self.node_mask[:, None] & (True if self.sides is None else self.sides[:, None] == np.arange(2))

    @property
    def num_nodes(self) -> int:
        return self.node_mask.shape[0]

    @property
    def num_pairs(self) -> float:
        """About how many pairs could be linked, in data that is not padded."""
        num_senders, num_receivers = np.broadcast_to(self.endpoint_mask.sum(axis=0, dtype=float), 2)
        return num_senders * num_receivers / (2 - self.directed)

    @property
    def num_used_nodes(self) -> Any:
        return self.num_nodes if self.used_sizes is None else self.used_sizes[0]

    @property
    def num_used_edges(self) -> Any:
        return len(self.source) if self.used_sizes is None else self.used_sizes[1]

    def sum_over_shards(self, value: Any) -> Any:
        return value if self.shard_axis is None else lax.psum(value, self.shard_axis)

    def get_shard_key(self, key: Key) -> Key:
        """For this shard's own draws. What all shards hold is drawn from the key that they share."""
        return key if self.shard_axis is None else fold_in(key, lax.axis_index(self.shard_axis))

    def with_weights(self, weights: Weights | None) -> Self:
        counts, min_dispersion = weights or (None, None)
        return replace(self, edges=self.edges._replace(counts=counts), min_dispersion=min_dispersion)

    def map_edges(self, function: Callable[[Any], Any]) -> Self:
        """Apply `function` to each array that has an entry for each edge."""
        edges, exposure_fraction = jax.tree.map(function, (self.edges, self.exposure_fraction))
        return replace(self, edges=edges, exposure_fraction=exposure_fraction)

    def map_nodes(self, function: Callable[[Any], Any]) -> Self:
        """Apply `function` to each array that has a row for each node."""
        buckets, design = self.buckets, self.design
        return replace(
            self,
            node_mask=function(self.node_mask),
            sides=None if self.sides is None else function(self.sides),
            buckets=buckets and buckets._replace(bucket=function(buckets.bucket)),
            design=design and design._replace(levels=function(design.levels), bins=function(design.bins)),
        )

    def count_degrees(self) -> Int[np.ndarray, "nodes"]:
        """Each node's edges, at either endpoint, in data that is not padded."""
        return np.bincount(self.source, minlength=self.num_nodes) + np.bincount(self.target, minlength=self.num_nodes)

    def densify_missing_pairs(self) -> Self:
        """The same data. A long list of unobserved pairs becomes a mask, which is quicker to differentiate."""
        missing, size = self.missing_pairs, self.num_nodes
        if missing is None or self.buckets is not None or size**2 > MAX_CELLS_PER_MISSING_PAIR * len(missing.source):
            return self
        hidden = np.zeros((size, size), bool)
        hidden[missing.source, missing.target] = True
        return replace(self, missing_pairs=None, buckets=HiddenBuckets(np.arange(size, dtype=np.int32), hidden))

    def pad(self, node_capacity: int, edge_capacity: int) -> Self:
        """The same data in arrays of these lengths. The edges of a large network change order."""
        missing = self.missing_pairs
        if missing is not None:
            capacity = get_edge_capacity(size := len(missing.source), node_capacity)
            row_starts = pad(missing.row_starts, node_capacity + 1, size)
            missing = MissingPairs(pad(missing.source, capacity), pad(missing.target, capacity), row_starts)
        order = order_by_tile(self.target, self.num_nodes)
        padded = self.map_edges(lambda column: pad(column[order], edge_capacity))
        padded = padded.map_nodes(lambda column: pad(column, node_capacity))
        return replace(padded, missing_pairs=missing, used_sizes=(np.int32(self.num_nodes), np.int32(len(self.source))))


def get_edge_capacity(num_edges: int, node_capacity: int) -> int:
    """It follows from `node_capacity` for most networks, so that they share a compiled program."""
    return get_capacity(num_edges, min(64 * node_capacity, 1 << 18), 1 << 20)


def order_by_tile(target: Int[np.ndarray, "edges"], num_nodes: int) -> Int[np.ndarray, "edges"] | slice:
    """A stable order, in which ordered edges stay where they are."""
    return np.argsort((target // TILE_SIZE).astype(np.uint16), kind="stable") if num_nodes > TILE_SIZE else slice(None)


def _list_pairs(
    num_nodes: int, pairs: Int[np.ndarray, "pairs 2"], directed: bool, buckets: HiddenBuckets | None
) -> MissingPairs:
    if not directed:
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
    if buckets is not None:  # or their rate would count twice
        pairs = pairs[~buckets.hidden[buckets.bucket[pairs[:, 0]], buckets.bucket[pairs[:, 1]]]]
    source, target = key_ends(np.sort(pair_keys(*pairs.T)))
    row_starts = np.searchsorted(source, np.arange(num_nodes + 1))
    return MissingPairs(source.astype(np.int32), target.astype(np.int32), row_starts.astype(np.int32))
