"""Which pairs were linked or unobserved."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Bool

from mmsbjax.network import sides
from mmsbjax.network.core import Network
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.pairs import Keys, Nodes, find, key_ends, pair_keys
from mmsbjax.network.sides import Sides


@dataclass(frozen=True)
class Observed:
    """For a stream, `links` are the pairs ever linked. With two modes, a pair that cannot exist is unobserved."""

    directed: bool
    links: Keys
    unobserved: Keys
    buckets: HiddenBuckets | None
    sides: Sides | None = None

    @classmethod
    def from_network(cls, network: Network) -> Self:
        links, unobserved = (pair_keys(*pairs.T) for pairs in (network.pairs, network.unobserved))
        buckets = HiddenBuckets.of(network.holdout, network.nodes)
        return cls(network.directed, links, unobserved, buckets, sides.of(network.nodes))

    @property
    def has_reverses(self) -> bool:
        """Whether a pair's reverse is another pair."""
        return self.directed and self.sides is None

    def is_linked(self, source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        return find(self.links, pair_keys(source, target, self.directed)) >= 0

    def is_unobserved(self, source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        found = find(self.unobserved, pair_keys(source, target, self.directed)) >= 0
        found |= ~self.can_link(source, target)
        buckets: Any = self.buckets
        return found if buckets is None else found | buckets.hidden[buckets.bucket[source], buckets.bucket[target]]

    def can_link(self, source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        """Whether each pair is of a source and a target, as with one mode any is."""
        return np.ones(len(source), bool) if self.sides is None else self.sides[source] < self.sides[target]

    def both_directions(self) -> Keys:
        """The links and any reverses; a pair may be listed twice."""
        source, target = key_ends(self.links)
        return np.concatenate([self.links, pair_keys(target, source)]) if self.has_reverses else self.links
