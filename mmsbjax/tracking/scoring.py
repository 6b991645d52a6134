"""Scoring an interval with the forecast made before it, and learning from the misses."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import key_pairs
from mmsbjax.prediction.lessons import Exam, Lessons, stream_correction
from mmsbjax.prediction.memory import Arrival
from mmsbjax.prediction.neighbourhood import SHORT_WALKS, Neighbourhood
from mmsbjax.prediction.predictor import Correction, Predictor
from mmsbjax.prediction.ranking import doubtful
from mmsbjax.prediction.scores import LEAST_PROBABILITY
from mmsbjax.tracking.forecast import forecast
from mmsbjax.tracking.stream import Stream, Surprises

KEPT_SURPRISES = 1000


class Scores(NamedTuple):
    """A log score is the mean log probability of the interval's links among known nodes, without pair effects."""

    pooled: float
    by_particle: Float[np.ndarray, "particles"]
    surprises: Surprises | None
    correction: Correction
    lessons: Lessons


def score_interval(
    random: np.random.Generator, stream: Stream, observed: Observed, arrival: Arrival, forgets: bool
) -> Scores:
    """`stream` is as it was before the interval, so the nodes beyond its own are new. `observed` has their mask too."""
    particle_set, known, pairs = stream.particle_set, len(stream.nodes), key_pairs(arrival.links)
    assert particle_set is not None
    graph = stream.memory.graph(observed, known)
    shares = stream.memory.activity.shares(particle_set.active, arrival.known, observed.sides)
    exam = Exam.of(random, observed, graph, shares, arrival)
    needed = np.bincount(np.concatenate([particle_set.active, pairs.ravel(), *exam.cases[:2]]))
    rows, weights = np.flatnonzero(needed[:known]), particle_set.weights
    factors = forecast(stream, particle_set.means, rows, forgets, arrival.start)
    predictor = Predictor(
        factors, weights, observed, known, stream.correction, rows, arrival.start, around=Neighbourhood(graph)
    )
    by_particle, new_node = np.maximum(predictor.by_member(*pairs.T), LEAST_PROBABILITY), pairs.max(axis=1) >= known
    by_groups, log_scores = weights @ by_particle, np.full(1 + len(weights), np.nan)
    if not new_node.all():
        log_scores = np.log(np.vstack([by_groups, by_particle])[:, ~new_node]).mean(axis=1)
    odd = doubtful(by_groups)
    if SHORT_WALKS in stream.correction.regression.names:  # once, for both the surprises and the exam
        endpoints = np.concatenate([pairs[odd].ravel(), *exam.cases[:2]])
        predictor.neighbourhood.get_reach_table(SHORT_WALKS, np.minimum(endpoints, known))
    # Without the cycle, or every link of a weekend would be a surprise.
    expected = np.clip(predictor.predict(*pairs[odd].T) / min(predictor.cycle, 1), LEAST_PROBABILITY, 1)
    least = np.argsort(expected, kind="stable")[:KEPT_SURPRISES]
    surprises = Surprises(pairs[odd[least]], expected[least], new_node[odd[least]])
    learned = stream_correction(random, predictor, stream.lessons, exam)
    return Scores(float(log_scores[0]), log_scores[1:], surprises, *learned)
