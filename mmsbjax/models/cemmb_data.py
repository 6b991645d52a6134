"""A sequence of snapshots as the arrays that `CEMMB` reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.models.links import LinkData
from mmsbjax.models.snapshots import AlignedSnapshots
from mmsbjax.models.weights import Counts, Weights
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.pairs import Pairs
from mmsbjax.numerics.arrays import get_capacity, pad

LINKS_AT_ONCE = 1024


class Cells(NamedTuple):
    """Pairs in order of time, each end as `time * nodes + node`."""

    ends: Int[Any, "2 padded"]
    length: Int[Any, ""]

    @classmethod
    def of(cls, ends: Int[np.ndarray, "2 pairs"]) -> Cells:
        return cls(np.stack([_padded(end) for end in ends]), np.int32(ends.shape[1]))

    def used(self) -> Int[np.ndarray, "2 pairs"]:
        return self.ends[:, : self.length]

    def before(self, cell: int) -> Cells:
        return self._replace(length=np.int32((self.used()[0] < cell).sum()))


class Neighbours(NamedTuple):
    """Who follows whom: the links of all snapshots end to end, an undirected one in both directions."""

    source: Int[Any, "padded"]
    target: Int[Any, "padded"]
    weight: Float[Any, "padded"]  # the target's share of the source's links, or of their weights
    starts: Int[Any, "times+1"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SnapshotData:
    """What `CEMMB` is given as `data`. No snapshot is padded to the size of another."""

    present: Bool[Any, "times nodes"]
    has_neighbours: Bool[Any, "times nodes"]
    neighbours: Neighbours
    links: Cells
    listed: Cells | None  # unobserved pairs
    buckets: HiddenBuckets | None
    last_time: Int[Any, ""]  # the latest snapshot that is not hidden
    last_linked: Int[Any, ""]  # the latest snapshot that has a link
    directed: bool = field(metadata={"static": True})
    weights: Weights | None = None  # of the `links`, if they are to be modelled

    @property
    def num_times(self) -> int:
        return self.present.shape[0]

    @property
    def num_nodes(self) -> int:
        return self.present.shape[1]

    @classmethod
    def from_snapshots(cls, snapshots: Any) -> Self:
        """From a sequence of networks. Nodes are positions in the sorted union of their labels."""
        found = snapshots if isinstance(snapshots, AlignedSnapshots) else AlignedSnapshots.of(snapshots)
        return cls.from_pairs(
            found.present(), found.links, found.directed, found.unobserved, found.buckets, found.counts
        )

    @classmethod
    def from_pairs(
        cls,
        present: Bool[np.ndarray, "times nodes"],
        links: Sequence[Pairs],
        directed: bool,
        unobserved: Sequence[Pairs] = (),
        buckets: HiddenBuckets | None = None,
        counts: Counts | None = None,
    ) -> Self:
        nodes = present.shape[1]

        def cells(by_time: Sequence[Pairs]) -> Int[np.ndarray, "2 pairs"]:
            shifted = [pairs + time * nodes for time, pairs in enumerate(by_time)]
            return np.ascontiguousarray(np.concatenate([np.empty((0, 2), int), *shifted]).T, np.int32)

        followed = [pairs if directed else np.concatenate([pairs, pairs[:, ::-1]]) for pairs in links]
        source, target = cells(followed)
        weights, sizes = None if counts is None else Weights.of(counts), np.ones(len(source))
        if counts is not None:
            by_time = np.split(counts, np.cumsum(list(map(len, links)))[:-1])
            sizes = np.concatenate([np.tile(part, 2 - directed) for part in by_time])
        degree = np.bincount(source, sizes, present.size)
        columns = source % nodes, target % nodes, (sizes / degree[source]).astype(np.float32)
        source, target, weight = map(_padded, columns)
        listed = cells(unobserved)
        if buckets is not None:  # or their rate would count twice
            listed = listed[:, ~buckets.hidden[tuple(buckets.bucket[listed % nodes])]]
        return cls(
            present,
            degree.reshape(present.shape) > 0,
            Neighbours(source, target, weight, np.cumsum([0, *map(len, followed)], dtype=np.int32)),
            Cells.of(cells(links)),
            Cells.of(listed) if listed.size else None,
            buckets,
            np.int32(len(present) - 1),
            np.int32(max((time for time, pairs in enumerate(links) if len(pairs)), default=0)),
            directed,
            weights and weights._replace(counts=_padded(weights.counts)),
        )

    def before(self, time: int) -> Self:
        """With the snapshots from `time` on hidden, in arrays of the same shapes. An earlier one must have a link."""
        shown, starts = (np.arange(self.num_times) < time)[:, None], self.neighbours.starts
        return replace(
            self,
            present=self.present & shown,
            has_neighbours=self.has_neighbours & shown,
            neighbours=self.neighbours._replace(starts=np.minimum(starts, starts[time])),
            links=self.links.before(time * self.num_nodes),
            listed=self.listed and self.listed.before(time * self.num_nodes),
            last_time=np.int32(time - 1),
            last_linked=np.int32(np.flatnonzero(np.diff(starts[: time + 1]))[-1]),
        )

    def pooled(self) -> LinkData:
        """One network with a record for each link of each snapshot."""
        pairs, weights = self.links.used().T % self.num_nodes, self.weights
        weights = weights and weights._replace(counts=weights.counts[: len(pairs)])
        return LinkData.from_pairs(self.num_nodes, pairs, directed=self.directed, weights=weights)


def _padded(column: np.ndarray) -> np.ndarray:
    """In few sizes, so that networks of like size share compiled code."""
    return pad(column, get_capacity(len(column) + LINKS_AT_ONCE, 16 * LINKS_AT_ONCE, 1 << 20))
