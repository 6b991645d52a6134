"""Ways for the particles to forget old edges."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from mmsbjax.errors import require_positive
from mmsbjax.numerics import random
from mmsbjax.numerics.random import Key

type EdgeMasks = Bool[Array, "particles edges"]
type LogScores = Float[Any, "particles ages"]

TAIL_DEVIATIONS = 7  # a bound so many standard deviations above a count's mean fails with probability under 1e-9


@dataclass(frozen=True)
class Decay:
    """Each particle keeps each old link with a probability that halves every `half_life` intervals.

    Empty intervals do not count. Where weights are heavy, whole intervals are kept or dropped.
    """

    half_life: float = 3.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "half_life", require_positive(self.half_life, "half_life"))


@dataclass(frozen=True)
class Discard:
    """Section 4 of Kobayashi and Eguchi (2014): when the likelihood falls, drop everything up to a random interval.

    A particle discards when its likelihood of the new interval, over that of the one before, is below `threshold`
    (lambda_0 of Eq. 6). An interval's likelihood is the geometric mean of its links' predicted probabilities.
    """

    threshold: float = 0.8

    def __post_init__(self) -> None:
        object.__setattr__(self, "threshold", require_positive(self.threshold, "threshold"))


def decay_edges(
    key: Key, decay: Decay, edge_masks: EdgeMasks, ages: Int[Array, "edges"], by_interval: Bool[Array, ""] | None
) -> EdgeMasks:
    """If `by_interval`, the edges of one age share one draw."""
    survives = random.sample_uniform(key, edge_masks.shape) < 0.5 ** (1 / decay.half_life)
    if by_interval is not None:
        survives = jnp.where(by_interval, survives.take(ages, axis=1, mode="clip"), survives)
    return edge_masks & (survives | (ages == 0))


def discard_edges(
    key: Key, discard: Discard, edge_masks: EdgeMasks, ages: Int[Array, "edges"], log_scores: LogScores
) -> EdgeMasks:
    """`log_scores` are each particle's log-likelihoods of its intervals, by age."""
    log_ratios, max_age = log_scores[:, :-1] - log_scores[:, 1:], jnp.where(edge_masks, ages, 0).max(axis=1)[:, None]
    has_fallen = (max_age > 0) & (log_ratios[:, :1] < math.log(discard.threshold))
    # An interval is the oldest to stay with probability proportional to its ratio. The stream's first interval had no
    # forecast, so the ratio after it counts as 1.
    gumbels = jnp.nan_to_num(log_ratios) - jnp.log(random.sample_exponential(key, log_ratios.shape))
    oldest = jnp.where(jnp.arange(log_ratios.shape[1]) < max_age, gumbels, -jnp.inf).argmax(axis=1)[:, None]
    return edge_masks & (~has_fallen | (ages <= oldest))


def bound_retained_edges(
    forgetting: Decay | Discard | None, num_particles: int, batch_size: int, is_weighted: bool
) -> float:
    """How many edges the particles may hold together during a step, in a stream of any length."""
    if not isinstance(forgetting, Decay):
        return math.inf
    # Some particle keeps an edge of age a with probability at most min(1, num_particles * survival**a).
    survival = 0.5 ** (1 / forgetting.half_life)
    num_intervals = 2 + forgetting.half_life * math.log2(num_particles) + 1 / max(1 - survival, 1e-12)
    mean, edges_per_draw = batch_size * num_intervals, batch_size if is_weighted else 1
    return mean + TAIL_DEVIATIONS * (math.sqrt(mean * edges_per_draw) + edges_per_draw)
