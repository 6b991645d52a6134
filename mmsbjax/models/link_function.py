"""From a pair's rate to its likelihood. The arithmetic serves NumPy and JAX arrays alike."""

from enum import Enum
from typing import Any

import numpy as np
from jax import Array
from jaxtyping import Float

from mmsbjax.numerics.arrays import TINY

HIGHEST_PROBABILITY = 1 - 1e-6


class LinkFunction(Enum):
    """Under `POISSON` a link is at least one event, and the rate is their mean. Under `BERNOULLI` it is the chance."""

    POISSON = "poisson"
    BERNOULLI = "bernoulli"

    def probability(self, rate: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
        return -np.expm1(-rate) if self is LinkFunction.POISSON else np.clip(rate, 0, 1)

    def log_absent[Rates: (np.ndarray, Array)](self, rate: Rates) -> Rates:
        """The log probability of no link."""
        xp: Any = rate.__array_namespace__()
        return -rate if self is LinkFunction.POISSON else xp.log1p(-xp.minimum(rate, HIGHEST_PROBABILITY))

    def log_odds[Rates: (np.ndarray, Array)](self, rate: Rates) -> Rates:
        """What a link adds to `log_absent`."""
        xp: Any = rate.__array_namespace__()
        if self is LinkFunction.BERNOULLI:
            return xp.log(rate + TINY) - self.log_absent(rate)
        rate = xp.maximum(rate, 1e-30)  # keeps the gradient finite too
        return rate + xp.log(-xp.expm1(-rate))
