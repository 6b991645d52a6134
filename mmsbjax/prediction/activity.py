"""A forecast of who will be active. Activity changes faster than roles, so it has a shorter memory of its own."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.network.observed import Observed
from mmsbjax.network.sides import Sides
from mmsbjax.numerics.arrays import pad
from mmsbjax.prediction.volume import Volume

RETENTION = np.array([0.0, 0.5, 0.85], np.float32)  # of a node's three degree counts, an interval
PATTERNS = len(RETENTION) + 3
PRIOR_LINKS = 10.0  # for each pattern
CARRIED = 0.6  # older intervals fade from what is learned at this rate
EM_STEPS = 10


def next_known_share(share: float, familiar: int, links: int) -> float:
    """The running share of links among nodes seen before, after an interval with `familiar` such links."""
    return (share + (familiar + 1) / (links + 1)) / 2


@dataclass(frozen=True)
class Activity:
    """Each end of the next links falls on a node by a mixture of patterns, whose weights the stream teaches.

    The patterns are the node's own degrees at three time scales, its recent degree at the other end of links, an
    even spread over the nodes that the particles hold, and one over all known nodes.
    """

    degrees: Float[np.ndarray, "nodes 2 retentions"] = field(default_factory=lambda: np.zeros((0, 2, 3), np.float32))
    explained: Float[np.ndarray, "2 patterns"] = field(default_factory=lambda: np.zeros((2, PATTERNS)))
    volume: Volume = field(default_factory=Volume)
    known_share: float = 1.0  # of links, between nodes seen before

    def expected_links(self, start: Any = None) -> float:
        """Among the nodes seen so far, in the interval at `start`: by default the next."""
        return self.volume.expected(start) * self.known_share

    def shares(
        self, active: Int[np.ndarray, "active"], known: Bool[np.ndarray, "nodes"], sides: Sides | None = None
    ) -> Float[np.ndarray, "2 nodes"]:
        """Each node's expected share of the links sent, and of those received."""
        weights = self.explained + PRIOR_LINKS
        shares = np.stack([self._patterns(end, active, known, sides) @ weights[end] for end in (0, 1)])
        return shares / shares.sum(axis=1, keepdims=True)

    def after_nothing(self, start: Any) -> Self:
        """An empty interval tells of the volume alone."""
        return replace(self, volume=self.volume.after(start, 0))

    def after(
        self,
        start: Any,
        pairs: Int[np.ndarray, "links 2"],
        active: np.ndarray,
        known: Bool[np.ndarray, "nodes"],
        observed: Observed,
    ) -> Self:
        """Learn from an interval's links, given the `known` nodes before it, and count them."""
        nodes = len(known)
        ends = pairs if observed.directed else np.concatenate([pairs, pairs[:, ::-1]])
        counts = np.stack([np.bincount(end, minlength=nodes) for end in ends.T], axis=1)
        kept = 1 - np.float32(self.volume.importance(start)) * (1 - RETENTION)
        degrees = pad(self.degrees, nodes) * kept + counts[..., None].astype(np.float32)
        volume = self.volume.after(start, len(pairs))
        if not self.degrees.size:
            return replace(self, degrees=degrees, volume=volume)
        explained = CARRIED * self.explained
        for end in (0, 1):
            seen = known & (counts[:, end] > 0)
            patterns, carried = self._patterns(end, active, known, observed.sides)[seen], explained[end].copy()
            for _ in range(EM_STEPS):
                credit = patterns * (explained[end] + PRIOR_LINKS)
                explained[end] = carried + (counts[seen, end] / credit.sum(axis=1)) @ credit
        known_share = next_known_share(self.known_share, int(known[pairs].all(axis=1).sum()), len(pairs))
        return type(self)(degrees, explained, volume, known_share)

    def _patterns(
        self, end: int, active: np.ndarray, known: np.ndarray, sides: Sides | None
    ) -> Float[np.ndarray, "nodes patterns"]:
        degrees, patterns = pad(self.degrees, len(known)), np.zeros((PATTERNS, len(known)))
        patterns[: len(RETENTION)], patterns[-3] = degrees[:, end].T, degrees[:, 1 - end, 1]
        patterns[-2, active], patterns[-1] = 1, known
        if sides is not None:  # a node is never at the other end
            patterns[-3] = patterns[1]
            patterns *= sides[: len(known)] == end
        return (patterns / patterns.sum(axis=1, keepdims=True)).T
