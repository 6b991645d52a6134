"""A ridge logistic regression on features and their products, which corrects given log odds.

The data choose the two penalties, by their evidence (MacKay, 1992). A regression that does no better than none on pairs
that are left out is dropped.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import brentq
from scipy.special import expit

from mmsbjax.prediction.cases import Features
from mmsbjax.prediction.feature_names import OPTIONAL_FEATURE_NAMES

COMPONENTS = 16  # only the features' leading principal components are multiplied together
PENALTIES = np.array([1.0, 10.0, 1000.0])  # of the intercept, and at first of the features and of the products
FEW, WIDEST_RANGE = 10, 8  # pairs, and times a feature's scale
LUCK = 3.0  # nats that a regression may gain on left-out pairs by chance; it is shrunk by this share of its gain
MOST_STEPS, ROUGH, FINE = 25, 15.0, 0.1  # nats; a fit that gains little must settle finely, or luck would pass for gain
CLEAR_GAIN_PER_TERM = 5.0  # nats; fitting a term to noise gains about half of one
MAX_STALE_SHIFT = 0.3  # the root mean square change in log odds within which Newton's method keeps its curvature
CHUNK_SIZE = 2048

type LogOdds = Float[np.ndarray, "pairs"]


@dataclass(frozen=True)
class Regression:
    """`intercept + linear @ x + c @ products @ c`, with x the features less their `centre`, and `c = axes @ x`.

    The features, and the components c, are held to the ranges that they were learned on. A NaN is taken for the
    mean. A feature that is not given raises `KeyError`, unless it is optional.
    """

    names: list[str] = field(default_factory=list)
    ranges: Float[np.ndarray, "2 features"] = field(default_factory=partial(np.zeros, (2, 0)))
    centre: Float[np.ndarray, "features"] = field(default_factory=partial(np.zeros, 0))
    axes: Float[np.ndarray, "components features"] = field(default_factory=partial(np.zeros, (0, 0)))
    component_ranges: Float[np.ndarray, "2 components"] = field(default_factory=partial(np.zeros, (2, 0)))
    intercept: float = 0.0
    linear: Float[np.ndarray, "features"] = field(default_factory=partial(np.zeros, 0))
    products: Float[np.ndarray, "components components"] = field(default_factory=partial(np.zeros, (0, 0)))

    def __call__(self, features: Features) -> LogOdds | float:
        if not self.names:
            return self.intercept
        features = dict.fromkeys(OPTIONAL_FEATURE_NAMES, np.full(len(next(iter(features.values()))), np.nan)) | features
        table = _held(np.array([features[name] for name in self.names], float), self.ranges) - self.centre[:, None]
        table[np.isnan(table)] = 0
        components = _held(self.axes @ table, self.component_ranges)
        return self.intercept + self.linear @ table + np.einsum("cn,cn->n", components, self.products @ components)

    def recalibrated(self, features: Features, offset: LogOdds, linked: np.ndarray, weight: np.ndarray) -> Self:
        """With the intercept moved so that it expects as many links as there were, among pairs of these weights."""
        log_odds, reach = offset + self(features), weight.sum() + 1
        shift = brentq(lambda x: weight @ (expit(log_odds + x) - linked) + x, -reach, reach, xtol=1e-4)
        return replace(self, intercept=self.intercept + shift)


class Learned(NamedTuple):
    regression: Regression
    left_out: LogOdds  # each pair's correction, had it not been learned from


def can_learn(linked: Bool[np.ndarray, "pairs"]) -> bool:
    return min(linked.sum(), (~linked).sum()) >= FEW


def learn(
    features: Features,
    offset: LogOdds,
    linked: Bool[np.ndarray, "pairs"],
    guess: LogOdds | float = 0.0,
    needs_left_out: bool = True,
) -> Learned:
    """Fit by Newton's method, from a `guess` at the corrections. A missing value is taken for the mean.

    Unless it `needs_left_out`, a regression whose gain is far beyond chance gives its fitted corrections for those.
    """
    table = np.array(list(features.values()), np.float32)
    if (missing := np.isnan(table)).any():
        table = np.where(missing, np.nanmean(table, axis=1, keepdims=True), table)
    ranges = _usual_ranges(table)
    varies = ranges[0] < ranges[1]
    names, ranges = list(compress(features, varies)), ranges[:, varies]
    table = _held(table[varies], ranges)
    centre, scale = table.mean(axis=1), np.maximum(table.std(axis=1), (ranges[1] - ranges[0]) / WIDEST_RANGE)
    standard = (table - centre[:, None]) / scale[:, None]
    axes = np.linalg.eigh(standard @ standard.T)[1][:, -COMPONENTS:].T
    component_ranges = _usual_ranges(components := axes @ standard)
    components, (first, second) = _held(components, component_ranges), np.triu_indices(len(axes))
    doubled = np.where(first == second, 1, 2**0.5).astype(np.float32)  # so that the penalty favours no axes
    kinds = np.repeat([0, 1, 2], [1, len(names), len(first)])
    design = np.ones((len(kinds), len(linked)), np.float32)
    design[1 : 1 + len(names)] = standard
    for row, one, other, factor in zip(design[1 + len(names) :], first, second, doubled, strict=True):
        np.multiply(factor * components[one], components[other], out=row)
    coefficients, covariance = _maximise(design, kinds, offset, linked, guess)
    products = np.zeros((len(axes), len(axes)))
    products[first, second] = coefficients[kinds == 2] * doubled
    left_out, baseline = coefficients.astype(np.float32) @ design, _sum_log_likelihood(offset, linked)
    if needs_left_out or _sum_log_likelihood(offset + left_out, linked) - baseline < CLEAR_GAIN_PER_TERM * len(design):
        left_out = _left_out(design, left_out, covariance, offset, linked)
    if (gain := _sum_log_likelihood(offset + left_out, linked) - baseline) <= LUCK:
        return Learned(Regression(), 0 * left_out)
    trust = 1 - LUCK / gain
    terms = float(trust * coefficients[0]), trust * coefficients[kinds == 1] / scale, trust * products
    return Learned(Regression(names, ranges, centre, axes / scale, component_ranges, *terms), trust * left_out)


def _sum_log_likelihood(log_odds: LogOdds, linked: Bool[np.ndarray, "pairs"]) -> float:
    """In float32, whose logs and exponentials NumPy vectorizes."""
    signed = np.where(linked, log_odds, -log_odds).astype(np.float32)
    return float((np.minimum(signed, 0) - np.log(1 + np.exp(-np.abs(signed)))).sum(dtype=float))


def _left_out(
    design: np.ndarray, corrections: LogOdds, covariance: np.ndarray, offset: LogOdds, linked: np.ndarray
) -> LogOdds:
    """By one Newton step away from the fit."""
    chance, spread = expit(offset + corrections), np.einsum("tn,tn->n", design, covariance.astype(np.float32) @ design)
    return corrections - spread * (linked - chance) / np.maximum(1 - spread * chance * (1 - chance), 0.25)


def _usual_ranges(table: Float[np.ndarray, "rows pairs"]) -> Float[np.ndarray, "2 rows"]:
    """What only a few pairs show cannot be learned, and its products would be wild."""
    return np.sort(table, axis=1)[:, [FEW - 1, -FEW]].T


def _held(table: Float[np.ndarray, "rows pairs"], ranges: Float[np.ndarray, "2 rows"]) -> np.ndarray:
    return np.clip(table, *ranges[..., None])


def _compute_curvature(design: Float[np.ndarray, "terms pairs"], weights: Float[np.ndarray, "pairs"]) -> np.ndarray:
    roots, curvature = np.sqrt(weights).astype(np.float32), np.zeros((len(design),) * 2)
    for start in range(0, len(weights), CHUNK_SIZE):
        chunk = design[:, start : start + CHUNK_SIZE] * roots[start : start + CHUNK_SIZE]
        curvature += chunk @ chunk.T
    return curvature


def _maximise(
    design: Float[np.ndarray, "terms pairs"],
    kinds: np.ndarray,
    offset: LogOdds,
    linked: np.ndarray,
    guess: LogOdds | float,
) -> tuple[Float[np.ndarray, "terms"], Float[np.ndarray, "terms terms"]]:
    """The coefficients and their covariance. Terms of one kind share a penalty."""
    penalties, is_stale = PENALTIES.copy(), True
    coefficients, corrections = np.zeros(len(design)), np.zeros(len(linked))

    def fitness(coefficients: np.ndarray, corrections: LogOdds) -> float:
        return _sum_log_likelihood(offset + corrections, linked) - penalties[kinds] @ coefficients**2 / 2

    around, start = corrections + guess, fitness(coefficients, corrections)
    for step in range(MOST_STEPS):
        chance = expit(offset + around)
        weights = chance * (1 - chance)
        pull = linked - chance + weights * (around - corrections)
        if is_stale:
            curvature = _compute_curvature(design, weights)
        # The floor stands for float32's error in the curvature.
        covariance = np.linalg.inv(curvature + np.diag(penalties[kinds] + 1e-6 * curvature.diagonal()))
        slope = design @ pull.astype(np.float32) - penalties[kinds] * coefficients
        move, reached = covariance @ slope, fitness(coefficients, corrections)
        shift, size = move.astype(np.float32) @ design, 1.0
        while size > 1e-3 and fitness(coefficients + size * move, corrections + size * shift) < reached:
            size /= 2
        coefficients, corrections = coefficients + size * move, corrections + size * shift
        moved, around = weights @ (corrections - around) ** 2, corrections
        is_stale = size < 1 or moved > MAX_STALE_SHIFT**2 * weights.sum()
        if size == 1:
            determined = np.bincount(kinds, 1 - penalties[kinds] * covariance.diagonal(), 3)
            penalties[1:] = ((determined + 0.01) / (np.bincount(kinds, coefficients**2, 3) + 1e-6))[1:]
        if step and moved < np.clip((reached - start) / 200, FINE, ROUGH):
            break
    return coefficients, covariance
