"""Weights as bursts. docs/weights.md has the model.

Each Poisson event behind a link carries a burst of a logarithmic size, whose parameter is `1 - exp(-burstiness)`. The
count on a pair is then negative binomial, and the chance of a link is the binary model's.
"""

from typing import Any, NamedTuple, Self

import jax.scipy.special
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.special
from jax import Array
from jaxtyping import Float
from numpyro.distributions import constraints
from scipy.optimize import brentq

from mmsbjax.errors import InputError
from mmsbjax.network import Network
from mmsbjax.numerics.arrays import get_namespace
from mmsbjax.numerics.crt import compute_log_nb_coefficient

BURSTINESS_SCALE = 1.5  # of the log-normal prior
LIGHT, HEAVY, OUTLYING = 0.05, 0.99, 16  # two quantiles, and the multiple of the second at which weights are capped
DENSE = 0.5  # the share of pairs that are linked
STEPS_IN_SPREAD, FINEST = 8, 64  # the units in a dense network's interquartile range, and the most in a light weight
MOST_COUNT = 2.0**24  # float32 holds whole numbers up to this
EVENTS, EVENTS_PER_LINK = 5e4, (4, 32)  # what a sweep may cost: so many events, or a number between these for a link
LEAST_CONCENTRATION = 0.3  # in a start, so that weights have a say in it however widely they are spread
NOT_POSITIVE = (
    "Weights must be above 0 to be modelled, and min_weight lets others in. Raise it, or give weighted=False "
    "(--binary)."
)

type Counts = Float[Any, "records"]


class Weights(NamedTuple):
    """Each record's weight as a whole number of units, from 1."""

    counts: Counts
    min_dispersion: Float[Any, ""]  # below this, the events would be too many to draw

    @classmethod
    def of(cls, counts: Counts) -> Self:
        mean = counts.mean(dtype=float) if len(counts) else 1
        burst = mean / np.clip(EVENTS / max(len(counts), 1), *EVENTS_PER_LINK)
        return cls(counts.astype(np.float32), np.float32(burstiness_for(burst)))

    def estimate_event_counts(self) -> Float[Any, "records"]:
        """The events behind each count if all edges were alike, or 0 for a count of 0. It takes traced counts too."""
        xp, counts = get_namespace(self.counts), self.counts
        digamma = (scipy.special if xp is np else jax.scipy.special).digamma
        mean, variance = counts.mean(where=counts > 0, dtype=float), counts.var(where=counts > 0, dtype=float)
        max_concentration = xp.maximum(mean / xp.expm1(self.min_dispersion + 1e-3), LEAST_CONCENTRATION)
        concentration = xp.clip(mean**2 / (variance + 1e-9), LEAST_CONCENTRATION, max_concentration)
        return (concentration * (digamma(concentration + counts) - digamma(concentration))).astype(np.float32)

    def start(self, events: float) -> Float[np.ndarray, ""]:
        """The burstiness at which so many events give these counts."""
        burstiness = burstiness_for(self.counts.sum(dtype=float) / events)
        return np.asarray(max(burstiness, self.min_dispersion + 0.1), np.float32)


def require_choice(weighted: Any) -> bool | None:
    if weighted is not None and not isinstance(weighted, bool | np.bool_):
        raise InputError(f"weighted must be True, False or None, not {weighted!r}.")
    return None if weighted is None else bool(weighted)


def amounts_of(network: Network) -> Float[np.ndarray, "links"]:
    """The weights of a network that is to be modelled with them."""
    if (network.amounts <= 0).any():
        raise InputError(NOT_POSITIVE)
    return network.amounts


def in_units(amounts: Float[np.ndarray, "records"], pairs: float) -> tuple[Counts | None, float]:
    """The amounts on links among so many `pairs`, as counts, and what one count is worth.

    The unit comes from the amounts, so the user's own does not matter. There are no counts if all would be equal.
    """
    values = np.sort(amounts)
    light, lower, upper, heavy = values[(np.array([LIGHT, 0.25, 0.75, HEAVY]) * (len(values) - 1)).astype(int)]
    # Where few pairs are absent, only the differences between weights can tell of groups, so they are kept finer.
    unit = np.clip((upper - lower) / STEPS_IN_SPREAD, light / FINEST, light) if len(values) > DENSE * pairs else light
    gaps = np.diff(values, prepend=0)
    step = max(gaps[gaps > 1e-9 * values].min(), 1e-6 * unit)
    unit = step * max(np.floor(unit / step + 1e-6), 1)  # so that counts stay counts
    capped = np.minimum(amounts / unit, min(OUTLYING * heavy / unit, MOST_COUNT))
    counts = np.maximum(np.floor(capped + 0.5 + 1e-6), 1)
    if counts.min() == counts.max():
        return None, float(unit * capped.mean())
    return counts.astype(np.float32), float(unit * capped.sum() / counts.sum())


def sample_burstiness(weights: Weights) -> Float[Array, ""]:
    above_least = dist.transforms.AffineTransform(weights.min_dispersion, 1.0, domain=constraints.positive)
    prior = dist.LogNormal(0.0, BURSTINESS_SCALE, validate_args=False)
    return numpyro.sample("burstiness", dist.TransformedDistribution(prior, above_least, validate_args=False))


def log_count_odds(rate: Any, count: Any, burstiness: Any) -> Any:
    """The log of the probability of a count of 1 or more, over that of none. NumPy and JAX arrays both serve."""
    xp: Any = rate.__array_namespace__()
    return compute_log_nb_coefficient(xp.maximum(rate / burstiness, 1e-20), count) - count * xp.log1p(
        1 / xp.expm1(burstiness)
    )


def mean_burst(burstiness: Any) -> Any:
    return np.expm1(burstiness) / burstiness


def burstiness_for(burst: float) -> float:
    """The inverse of `mean_burst`; 0 for a mean of 1 or less."""
    return brentq(lambda value: mean_burst(value) - burst, 1e-9, 50) if burst > 1 + 1e-6 else 0.0


def draw_weights(random: np.random.Generator, events: np.ndarray, burstiness: float) -> Float[np.ndarray, "links"]:
    bursts = random.logseries(min(-np.expm1(-float(burstiness)), 1 - 1e-15), events.sum())
    return np.bincount(np.repeat(np.arange(len(events)), events), bursts, len(events))
