"""One chain's nodes and edges, divided among devices. Each has some nodes, and the edges that those send."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from mmsbjax.inference.mcmc.base import Kernel, SweepResult
from mmsbjax.inference.mcmc.edge_state import EdgeGibbsState
from mmsbjax.inference.runtime.devices import REPLICA_AXIS
from mmsbjax.inference.runtime.replicas import select_replicas, stack_replicas
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import Edges, LinkData, MissingPairs
from mmsbjax.network.pairs import pair_keys
from mmsbjax.numerics.arrays import get_capacity, pad

COARSE_CAPACITY = 1 << 14


class Shards:
    """`data` is stacked by shard. A shard's edges are in a tile for each shard of receivers, from its own on."""

    def __init__(self, kernel: Kernel, data: LinkData, num_shards: int, min_capacity: int) -> None:
        """`data` is not padded. A shard has room for at least `min_capacity` nodes, and a tile for as many edges."""
        self.kernel, self.num_shards, self.min_capacity = kernel, num_shards, min_capacity
        # At random, or the tiles of a network whose nodes come sorted would be far from even.
        order = np.random.default_rng(0).permutation(data.num_nodes)
        self.slot, self.shard = np.divmod(np.argsort(order), num_shards)
        self.nodes = [order[shard::num_shards] for shard in range(num_shards)]
        self.capacity = get_capacity(len(self.nodes[0]), min_capacity, COARSE_CAPACITY)
        num_edges, edges, fraction = self._build_tiles(data.edges, data.exposure_fraction)
        missing_pairs = data.missing_pairs and self._tile_missing_pairs(data.missing_pairs)
        node_data = (data.map_nodes(partial(self._select_nodes, nodes)) for nodes in self.nodes)
        without_edges = (replace(part.map_edges(lambda _: None), missing_pairs=None) for part in node_data)
        self.data = replace(
            stack_replicas(list(without_edges)),
            edges=edges,
            exposure_fraction=fraction,
            missing_pairs=missing_pairs,
            used_sizes=(np.array(list(map(len, self.nodes)), np.int32), num_edges),
            shard_axis=REPLICA_AXIS,
        )

    def split(self, state: EdgeGibbsState) -> EdgeGibbsState:
        """Stacked by shard."""
        orders = (pad(nodes, self.capacity, -1) for nodes in self.nodes)
        return stack_replicas([self.kernel.reindex(state, order, state.blocks.shape) for order in orders])

    def merge(self, stacked: SweepResult[EdgeGibbsState]) -> SweepResult[EdgeGibbsState]:
        """The inverse of `split`, for a whole result. What is not by node is the same in every shard."""
        first, index = select_replicas(stacked, 0), (self.shard, self.slot)

        def merge_factors(factors: Factors) -> Factors:
            return replace(factors[0], senders=factors.senders[index], receivers=factors.receivers[index])

        memberships, activities = stacked.state.memberships[index], stacked.state.activities[index]
        return first._replace(
            state=first.state._replace(memberships=memberships, activities=activities),
            factors=merge_factors(stacked.factors),
            mean_factors=merge_factors(stacked.mean_factors),
        )

    def _select_nodes(self, nodes: Int[np.ndarray, "nodes"], column: np.ndarray) -> np.ndarray:
        return pad(column[nodes], self.capacity)

    def _build_tiles(self, edges: Edges, column: Any = None) -> tuple[Int[np.ndarray, "shards tiles"], Edges, Any]:
        """The tiles' sizes, then `edges` between slots and one more `column`, each by shard, tile and edge."""
        count, (source_shard, target_shard) = self.num_shards, (self.shard[end] for end in edges[:2])
        source, target = (self.slot[end].astype(np.int32) for end in edges[:2])
        tile = source_shard * count + (target_shard - source_shard) % count
        order = np.argsort(pair_keys(tile * self.capacity + source, target))
        sizes = np.bincount(tile, minlength=count**2).astype(np.int32)
        capacity = get_capacity(int(sizes.max()), self.min_capacity, COARSE_CAPACITY)

        def tile_column(values: np.ndarray) -> np.ndarray:
            tiles = [pad(part, capacity) for part in np.split(values[order], sizes.cumsum()[:-1])]
            return np.reshape(tiles, (count, count, capacity))

        edges, column = jax.tree.map(tile_column, (edges._replace(source=source, target=target), column))
        return sizes.reshape(count, count), edges, column

    def _tile_missing_pairs(self, pairs: MissingPairs) -> MissingPairs:
        sizes, (source, target, *_), _ = self._build_tiles(Edges(pairs.source, pairs.target))
        row_starts = np.empty((*sizes.shape, self.capacity + 1), np.int32)
        for index, size in np.ndenumerate(sizes):
            row_starts[index] = np.searchsorted(source[index][:size], np.arange(self.capacity + 1))
        return MissingPairs(source, target, row_starts)
