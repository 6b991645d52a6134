"""How much each kind of evidence raises a pair's log odds."""

from typing import Any

import numpy as np

from mmsbjax.network.pairs import Nodes
from mmsbjax.prediction.cases import Features
from mmsbjax.prediction.memory import OWN_PAST, REVERSE_PAST
from mmsbjax.prediction.neighbourhood import SHARED, STEPS, VOTES
from mmsbjax.prediction.predictor import Described, Predictor
from mmsbjax.prediction.regression import LogOdds, Regression
from mmsbjax.threads import limit_blas_threads

# Each kind's features are 0 where there is no such evidence.
KINDS = {
    "neighbours": (*SHARED, *VOTES, *STEPS),
    "reverse": ("reverse", "reciprocity", *REVERSE_PAST),
    "past": OWN_PAST,
}


@limit_blas_threads()
def effects_on(predictor: Predictor, source: Nodes, target: Nodes) -> Features:
    """Those of `KINDS`, and of the "groups" and the ends' "activity", beside the network's average pair."""
    source, target = predictor.oriented(source, target)
    effects = {kind: np.zeros(len(source)) for kind in KINDS}
    corrected = np.flatnonzero(predictor.corrects(source, target))
    for at, described in predictor.descriptions(source[corrected], target[corrected]):
        for kind in KINDS:
            effects[kind][corrected[at]] = _effect(predictor.correction.regression, described, kind)
    return effects | _model_effects(predictor, source, target)


def _effect(regression: Regression, described: Described, kind: str) -> LogOdds:
    """The mean of what it adds alone and what it adds last, since kinds of evidence overlap."""

    def having(kinds: set[str]) -> Any:
        features = dict(described.features)
        for name in {name for other in KINDS.keys() - kinds for name in KINDS[other]} & features.keys():
            features[name] = np.zeros_like(features[name])
        if "past" in features:
            features["past"] = np.maximum(features["linked"], features.get("reverse linked", 0))
        return features.get("reciprocity", 0) + regression(features)

    return (having({kind}) - having(set()) + having({*KINDS}) - having(KINDS.keys() - {kind})) / 2


def _model_effects(predictor: Predictor, source: Nodes, target: Nodes) -> Features:
    """A rate is the average pair's, times the ends' activity, times what is left, which is the groups' doing."""
    factors, average = predictor.with_average_node, np.full(len(source), predictor.nodes)
    source, target = np.minimum(source, average), np.minimum(target, average)
    pairs = (source, target), (source, average), (average, target), (average, average)
    own, sending, receiving, usual = (np.log(predictor.weights @ factors.rates(*ends) + 1e-30) for ends in pairs)
    return {"activity": sending + receiving - 2 * usual, "groups": own - sending - receiving + usual}
