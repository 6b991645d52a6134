"""What a stream's pairs and nodes have done so far, and what that says about the next interval."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Keys, Nodes, Pairs, find, key_ends, pair_keys
from mmsbjax.numerics.arrays import pad
from mmsbjax.prediction.activity import Activity
from mmsbjax.prediction.cases import Features
from mmsbjax.prediction.graph import Graph

RETENTION = np.array([0.3, 0.8, 1.0], np.float32)  # of a pair's three link counts, an interval
AMOUNT_RETENTION = np.array([0.0, 0.7, 0.97], np.float32)
HEAVIEST = 1e6  # times the unit
RECALLED = 64  # intervals, a bit each
GRAPH_LINKS, GRAPH_INTERVALS = 30_000, 8  # a neighbourhood has the latest pairs: so many, or so many intervals' worth
LEAST_LIFE = 5  # intervals, in which a link's weight there falls by e
NODE_RETENTION = 0.97
OWN_PAST = ("linked", "age", "share lately", "share earlier", "times", "amount last", "amount lately", "amount")
REVERSE_PAST = tuple(f"reverse {name}" for name in OWN_PAST)
NEWCOMER = ("source is new", "target is new")


class Arrival(NamedTuple):
    """One interval of a stream."""

    start: Any
    links: Keys  # sorted
    amounts: Float[np.ndarray, "links"]  # each link's weight, or its number of rows
    known: Bool[np.ndarray, "nodes"]  # before it


@dataclass(frozen=True)
class Memory:
    """The first four arrays have a row for each of `Observed.links`. Intervals with no link are not counted."""

    counts: Float[np.ndarray, "links retentions"] = field(default_factory=partial(np.empty, (0, 3), np.float32))
    amounts: Float[np.ndarray, "links retentions"] = field(default_factory=partial(np.empty, (0, 3), np.float32))
    last: Int[np.ndarray, "links"] = field(default_factory=partial(np.empty, 0, np.int32))
    recent: UInt64[np.ndarray, "links"] = field(default_factory=partial(np.empty, 0, np.uint64))  # bit i: `last` - i
    intervals: int = 0
    times: list[Any] = field(default_factory=list)  # the starts of the last `RECALLED` intervals
    unit: float | None = None  # the first interval's median amount, so that the user's own unit does not matter
    # Intervals since each node's first link, its last sent and its last received, from 1; 0 if it has had none.
    ages: Float[np.ndarray, "nodes 3"] = field(default_factory=partial(np.empty, (0, 3), np.float32))
    # For each end, a node's fading count of links, and of those that were repeats.
    tallies: Float[np.ndarray, "nodes 2 2"] = field(default_factory=partial(np.empty, (0, 2, 2), np.float32))
    activity: Activity = field(default_factory=Activity)

    def after(self, observed: Observed, arrival: Arrival, active: Int[np.ndarray, "active"]) -> tuple[Self, Observed]:
        """Add an interval that has links. `active` are the nodes that the model held before it."""
        links, nodes, intervals = arrival.links, len(arrival.known), self.intervals + 1
        repeats = find(observed.links, links) >= 0
        places = np.searchsorted(observed.links, links[~repeats])
        observed = replace(observed, links=np.insert(observed.links, places, links[~repeats]))
        parts = self.counts, self.amounts, self.last, self.recent
        counts, amounts, last, recent = (np.insert(part, places, 0, axis=0) for part in parts)
        at, unit = np.searchsorted(observed.links, links), self.unit or float(np.median(arrival.amounts)) or 1.0
        gaps = intervals - last[at, None]
        counts[at] = counts[at] * RETENTION**gaps + 1
        amounts[at] = (
            amounts[at] * AMOUNT_RETENTION**gaps + np.minimum(arrival.amounts, HEAVIEST * unit)[:, None] / unit
        )
        recent[at] = recent[at] << gaps[:, 0].astype(np.uint64) | 1
        last[at] = intervals

        pairs = np.stack(key_ends(links), axis=1)
        ages, tallies = self._nodes_after(pairs, repeats, nodes, observed.directed)
        activity = self.activity.after(arrival.start, pairs, active, arrival.known, observed)
        times = [*self.times, arrival.start][-RECALLED:]
        return type(self)(counts, amounts, last, recent, intervals, times, unit, ages, tallies, activity), observed

    def after_nothing(self, start: Any) -> Self:
        return replace(self, activity=self.activity.after_nothing(start))

    def linked_when(self) -> UInt64[np.ndarray, "links"]:
        """Bit i is set if the pair was linked i intervals before the latest."""
        return self.recent << (self.intervals - self.last).astype(np.uint64)

    def lately(self) -> Float[np.ndarray, "links"]:
        """Each pair's fading count of links."""
        return self.counts[:, 1] * RETENTION[1] ** (self.intervals - self.last)

    def graph(self, observed: Observed, nodes: int) -> Graph:
        """The latest pairs, fading over a time that suits the data, whether an interval is a month or a minute."""
        ages = self.intervals - self.last
        pairs = np.bincount(ages, minlength=1).cumsum()
        recent = np.flatnonzero(ages <= max(np.searchsorted(pairs, GRAPH_LINKS), GRAPH_INTERVALS))
        life = max(ages[recent].mean(), LEAST_LIFE)
        weights = np.exp(-ages[recent] / life) * np.sqrt(self.counts[recent, 1])
        return Graph.of(observed.links[recent], weights, nodes, observed.directed)

    def pair_features(self, observed: Observed, source: Nodes, target: Nodes) -> Features:
        """All are 0 for a pair with no past."""
        steady = (1 - RETENTION[:-1] ** max(self.intervals, 1)) / (1 - RETENTION[:-1])  # a pair that always links
        features: Features = {}
        ways = [(source, target), (target, source)][: 1 + observed.has_reverses]
        for names, ends in zip((OWN_PAST, REVERSE_PAST), ways, strict=False):
            at = find(observed.links, pair_keys(*ends, observed.directed))
            table, known = np.zeros((len(at), len(names)), np.float32), at >= 0
            age = self.intervals - self.last[at[known], None]
            counts, amounts = self.counts[at[known]] * RETENTION**age, self.amounts[at[known]] * AMOUNT_RETENTION**age
            parts = np.ones_like(age), np.log1p(age), counts[:, :-1] / steady, np.log(counts[:, -1:]), np.log1p(amounts)
            table[known] = np.hstack(parts)
            features |= dict(zip(names, table.T, strict=True))
        return features | {"past": np.maximum(features["linked"], features.get("reverse linked", 0))}

    def node_features(self, source: Nodes, target: Nodes, nodes: int) -> Features:
        features: Features = {}
        for end, (name, node) in enumerate([("source", source), ("target", target)]):
            degrees, ages, tallies = (_rows(part, node) for part in (self.activity.degrees, self.ages, self.tallies))
            own: dict[str, Any] = {
                NEWCOMER[end]: node >= nodes,
                f"{name}'s age": np.log1p(ages[:, 0]),
                f"{name}'s silence": np.log(np.where(ages[:, 1 + end] > 0, ages[:, 1 + end], 1 + ages[:, 0])),
                f"{name}'s last links": np.log1p(degrees[:, end, 0]),
                f"{name}'s recent links": np.log1p(degrees[:, end, 2]),
                f"{name}'s other links": np.log1p(degrees[:, 1 - end, 1]),
                f"{name} repeats": (tallies[:, end, 1] + 0.5) / (tallies[:, end, 0] + 2),
            }
            features |= own
        return features

    def _nodes_after(
        self, pairs: Pairs, repeats: Bool[np.ndarray, "pairs"], nodes: int, directed: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if not directed:
            pairs, repeats = np.vstack([pairs, pairs[:, ::-1]]), np.tile(repeats, 2)
        counted = [[np.bincount(end, kind, nodes) for kind in (None, repeats)] for end in pairs.T]
        fresh, ages = np.array(counted, np.float32).transpose(2, 0, 1), pad(self.ages, nodes)
        ages += ages > 0
        ages[:, 1:][fresh[:, :, 0] > 0] = 1
        ages[:, 0] = ages.max(axis=1)
        return ages, NODE_RETENTION * pad(self.tallies, nodes) + fresh


def _rows(table: np.ndarray, nodes: Nodes) -> np.ndarray:
    """Zeros for the nodes beyond the table."""
    rows = np.zeros((len(nodes), *table.shape[1:]), table.dtype)
    known = np.flatnonzero(nodes < len(table))
    rows[known] = table.take(nodes.take(known), axis=0)
    return rows
