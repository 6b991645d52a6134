"""From factors and links to the probability of a pair. One predictor serves a static fit, the filter and CEMMB."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, logit

from mmsbjax.inference.rehearsal import Hiding
from mmsbjax.models.factors import Factors
from mmsbjax.network import sides
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Nodes, pair_keys
from mmsbjax.prediction.cases import Features, Probabilities
from mmsbjax.prediction.feature_names import validate_feature_names
from mmsbjax.prediction.graph import EITHER, Graph
from mmsbjax.prediction.memory import NEWCOMER, Memory
from mmsbjax.prediction.neighbourhood import SHARED, Neighbourhood
from mmsbjax.prediction.reciprocity import given_reverse
from mmsbjax.prediction.regression import LogOdds, Regression
from mmsbjax.prediction.skill import Skill
from mmsbjax.threads import limit_blas_threads

DESCRIBED_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Correction:
    """What has been learned beyond the model. The default changes nothing."""

    regression: Regression = field(default_factory=Regression)
    odds_ratio: float = 1.0  # between the two directions of a pair, in a static network
    memory: Memory | None = None  # of a stream
    skill: Skill | None = None


class Described(NamedTuple):
    log_odds: LogOdds  # before the regression
    features: Features


@dataclass(frozen=True)
class Predictor:
    """Predicts within each member and averages, then corrects that by what is known of the very pair.

    A position from `nodes` on is a node never seen.
    """

    factors: Factors  # (members, rows, ...)
    weights: Float[np.ndarray, "members"]
    observed: Observed
    nodes: int
    correction: Correction = field(default_factory=Correction)
    rows: Int[np.ndarray, "rows"] | None = None  # the sorted nodes that the factors have, if not all
    start: Any = None  # of the interval to be forecast, by default the next
    hiding: Hiding | None = None  # in a rehearsal, the pairs whose links `observed` lacks
    around: Neighbourhood | None = None  # if it has been built already

    def rates(self, source: Nodes, target: Nodes) -> Float[np.ndarray, "members pairs"]:
        factors = self.factors if self.are_known(source, target).all() else self.with_average_node
        if self.rows is not None:
            return factors.rates(np.searchsorted(self.rows, source), np.searchsorted(self.rows, target))
        return factors.rates(np.minimum(source, self.nodes), np.minimum(target, self.nodes))

    def by_member(self, source: Nodes, target: Nodes) -> Float[np.ndarray, "members pairs"]:
        return self.factors.link.probability(self.rates(source, target))

    def events_per_link(self, source: Nodes, target: Nodes) -> Float[np.ndarray, "pairs"]:
        """The events that each pair is expected to have, if it is linked."""
        rates = self.rates(*self._ordered(source, target)) + 1e-30
        return (self.weights @ rates) / (self.weights @ self.factors.link.probability(rates))

    def by_groups(self, source: Nodes, target: Nodes) -> Probabilities:
        """Without the correction."""
        return np.minimum(self.weights @ self.by_member(source, target) / self._shown, 1)

    def rough(self, source: Nodes, target: Nodes) -> Float[np.ndarray, "pairs"]:
        """One member's rates, to sift many pairs by."""
        return self.factors[self.weights.argmax()].rates(source, target)

    @limit_blas_threads()
    def predict(self, source: Nodes, target: Nodes, pair_effects: bool = True) -> Probabilities:
        looks_around = pair_effects and self.correction.regression.names
        source, target = self.oriented(source, target) if looks_around else self._ordered(source, target)
        probability, corrected = np.zeros(len(source)), pair_effects & self.corrects(source, target)
        plain, chosen = (source != target) & ~corrected, np.flatnonzero(corrected)
        probability[plain] = self.by_groups(source[plain], target[plain])
        for at, described in self.descriptions(source[chosen], target[chosen]):
            probability[chosen[at]] = self.probability(described)
        return probability

    def descriptions(self, source: Nodes, target: Nodes) -> Iterator[tuple[Int[np.ndarray, "some"], Described]]:
        """Some of the `oriented` pairs at a time, by position. A static link is judged without its fold of the links,
        as the regression's were, or it would vouch for itself."""
        names, folds = self.correction.regression.names, np.full(len(source), -1)
        if self.correction.memory is None and names:
            linked = self.observed.is_linked(source, target)
            folds[linked] = self.neighbourhood.graph.fold_of(source[linked], target[linked])
        for fold in np.unique(folds):
            around = self.neighbourhood if names else None
            if fold >= 0:
                around = Neighbourhood(self.neighbourhood.graph.without_fold(fold))
            part = np.flatnonzero(folds == fold)
            for at in np.array_split(part, len(part) // DESCRIBED_AT_ONCE + 1):
                yield at, self.describe(source[at], target[at], around, names)

    def probability(self, described: Described) -> Probabilities:
        quiet = min(self.cycle, 1)  # thins even the surest links, which lower odds would hardly touch
        return quiet * expit(described.log_odds + self.correction.regression(described.features))

    def describe(self, source: Nodes, target: Nodes, around: Neighbourhood | None, far: Container[str]) -> Described:
        """The features of `oriented` pairs. Of those that look beyond common neighbours, only the ones in `far`."""
        own, memory = self.by_groups(source, target), self.correction.memory
        log_odds = _log_odds(own) - np.log(min(self.cycle, 1))
        features = {"model": _log_odds(own) - np.log(self.cycle)}
        if around is not None:
            features |= around.features(np.minimum(source, self.nodes), np.minimum(target, self.nodes), far)
        if self.observed.sides is not None:  # a source and a target have no neighbour in common
            features = {name: values for name, values in features.items() if name not in SHARED}
        if memory is not None:
            features |= memory.pair_features(self.observed, source, target)
            features |= memory.node_features(source, target, self.nodes)
        elif self.observed.has_reverses:
            returned, unknown = self.observed.is_linked(target, source), self._is_unobserved(target, source)
            given = given_reverse(self.correction.odds_ratio, own, self.by_groups(target, source), returned)
            log_odds = np.where(unknown, log_odds, _log_odds(given))
            features |= {"reverse": returned, "reverse unknown": unknown, "reciprocity": log_odds - features["model"]}
        validate_feature_names(features)
        return Described(log_odds, features)

    def oriented(self, source: Nodes, target: Nodes) -> tuple[Nodes, Nodes]:
        """An undirected pair has one order, with the end that has fewer links first."""
        source, target = self._ordered(source, target)
        if self.observed.directed:
            return source, target
        degrees = self.neighbourhood.graph.degrees[EITHER]
        swapped = degrees[np.minimum(source, self.nodes)] > degrees[np.minimum(target, self.nodes)]
        return np.where(swapped, target, source), np.where(swapped, source, target)

    def corrects(self, source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        """Not a new node, unless the like were learned from, nor a pair whose past a stream could not see."""
        names = self.correction.regression.names
        ends = [(end < self.nodes) | (name in names) for end, name in zip((source, target), NEWCOMER, strict=True)]
        hidden = self.correction.memory is not None and self._is_unobserved(source, target)
        return ends[0] & ends[1] & (source != target) & np.logical_not(hidden)

    def are_known(self, source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        return np.maximum(source, target) < self.nodes

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        observed, memory = self.observed, self.correction.memory
        if self.around is not None:
            return self.around
        if memory is not None:
            return Neighbourhood(memory.graph(observed, self.nodes))
        weights = np.full(len(observed.links), 1 / self._shown, np.float32)
        return Neighbourhood(Graph.of(observed.links, weights, self.nodes, observed.directed))

    @cached_property
    def cycle(self) -> float:
        """How busy the interval's hour and day are. A weekend lowers all odds alike, and is no feature of a pair."""
        memory = self.correction.memory
        return 1.0 if memory is None else memory.activity.volume.cycle(self.start)

    @cached_property
    def with_average_node(self) -> Factors:
        return self.factors.with_average_node(sides.ends(self.observed.sides, self.nodes).sum(axis=1))

    @property
    def _shown(self) -> float:
        """The share of the links that the factors have seen."""
        return 1.0 if self.hiding is None else 1 - self.hiding.share

    def _ordered(self, source: Nodes, target: Nodes) -> tuple[Nodes, Nodes]:
        """So that both orders of an undirected pair round alike."""
        return (source, target) if self.observed.directed else (np.minimum(source, target), np.maximum(source, target))

    def _is_unobserved(self, source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        known = self.are_known(source, target)
        found = known & self.observed.is_unobserved(source * known, target * known)
        return found if self.hiding is None else found | self.hiding.hides(pair_keys(source, target))


def _log_odds(probability: Probabilities) -> LogOdds:
    return logit(np.clip(probability, 1e-12, 1 - 1e-4))
