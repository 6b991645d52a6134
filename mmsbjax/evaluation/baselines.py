"""One-line rules that a model should beat. Each is scaled to the links that the training pairs lead it to expect."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mmsbjax.evaluation.folds import count_pairs
from mmsbjax.network import sides
from mmsbjax.network.holdout import BUCKETS, HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Keys, Nodes, find, key_ends, pair_keys
from mmsbjax.prediction.cases import Cases, Probabilities, in_parts
from mmsbjax.prediction.graph import EITHER, Graph

SMOOTHING = 0.1  # of the mean degree, added to each node's
FITTED_LINKS, EM_STEPS = 10_000, 30


@dataclass(frozen=True)
class Baselines:
    """`expected` is a number of links among the pairs that `training` observes, of the nodes that have `degrees`."""

    training: Observed
    degrees: Float[np.ndarray, "nodes 2"]
    expected: float

    def rules(self) -> dict[str, Callable[[Cases], Probabilities]]:
        """Those that suit a network and a stream alike. A source and a target have no common neighbour."""
        rules: dict[str, Callable[[Cases], Probabilities]] = {"constant": self.constant, "degrees": self.by_degrees}
        if self.training.sides is None:
            rules["common neighbours"] = self.by_common_neighbours
        return rules

    def constant(self, cases: Cases) -> Probabilities:
        return np.full(len(cases.linked), self._density())

    def by_degrees(self, cases: Cases) -> Probabilities:
        weights = self.degrees + SMOOTHING * self.degrees.mean(axis=0)
        rates = weights[cases.source, 0] * weights[cases.target, 1] * self.expected / self._total(weights)
        return -np.expm1(-rates)

    def by_reverse(self, cases: Cases) -> Probabilities:
        """How often a training pair is linked, given that its reverse is a link, absent, or unobserved."""
        training, density = self.training, self._density()
        source, target = key_ends(training.links)
        returned = (training.is_linked(target, source).sum() + density) / (
            (~training.is_unobserved(target, source)).sum() + 1
        )
        alone = min(density * (1 - returned) / (1 - density), 1 - density / 2)
        known = np.where(training.is_linked(cases.target, cases.source), returned, alone)
        return np.where(training.is_unobserved(cases.target, cases.source), density, known)

    def by_common_neighbours(self, cases: Cases) -> Probabilities:
        """A share of the links falls on pairs in proportion to their common neighbours, and the rest evenly."""
        links, nodes, directed = self.training.links, len(self.degrees), self.training.directed
        graph = Graph.of(links, np.ones(len(links)), nodes, directed)
        mean = max(graph.degrees[EITHER].astype(float) @ (graph.degrees[EITHER] - 1), 1) / (nodes * (nodes - 1))

        def lift(source: Nodes, target: Nodes) -> Float[np.ndarray, "pairs"]:
            return in_parts(lambda *ends: {"": graph.count(graph.common(*ends)[0])}, source, target)[""] / mean

        lifts, share = lift(*key_ends(links[:: len(links) // FITTED_LINKS + 1])), 0.5
        for _ in range(EM_STEPS):
            share = ((share * lifts / (share * lifts + 1 - share)).sum() + 0.5) / (len(lifts) + 1)
        return -np.expm1(np.log1p(-self._density()) * (share * lift(cases.source, cases.target) + 1 - share))

    def by_own_count(
        self, cases: Cases, pairs: Keys, counts: Float[np.ndarray, "linked"], repeat_share: float
    ) -> Probabilities:
        """Repeats go to the `pairs` that have linked, by their `counts`; first contacts are spread evenly."""
        own = np.append(counts, 0)[find(pairs, pair_keys(cases.source, cases.target))]
        share = own / counts[find(pairs, self.training.links)].sum()
        return -np.expm1(-repeat_share * self.expected * share + np.log1p(-(1 - repeat_share) * self._density()))

    def _density(self) -> float:
        return (self.expected + 0.5) / (self._total(np.ones_like(self.degrees)) + 1)

    def _total(self, weights: Float[np.ndarray, "nodes 2"]) -> float:
        """The sum of sender's weight times receiver's weight over the observed pairs."""
        nodes, buckets = len(weights), self.training.buckets
        weights = weights * sides.ends(self.training.sides, nodes).T
        bucket, hidden = buckets or (np.zeros(nodes, int), np.zeros((BUCKETS, BUCKETS), bool))
        source, target = key_ends(self.training.unobserved)
        known = (source < nodes) & (target < nodes)
        source, target = source[known], target[known]
        listed = (weights[source, 0] * weights[target, 1]) @ ~hidden[bucket[source], bucket[target]]
        return count_pairs(HiddenBuckets(bucket[:nodes], ~hidden), weights, self.training.directed) - listed
