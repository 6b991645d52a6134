"""The range of values that a prior can take."""

import math
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from mmsbjax.errors import InputError
from mmsbjax.numerics.arrays import is_traced


def support_bounds(prior: dist.Distribution) -> tuple[Any, Any]:
    """The lowest and highest value of each entry; infinite where the support states none."""
    support = prior.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)


def require_support(prior: dist.Distribution, low: float, high: float, wanted: str) -> None:
    """Refuse a prior that is discrete, or that reaches outside [low, high]. `wanted` opens the message."""
    lowest, highest = support_bounds(prior)
    is_too_low = not is_traced(lowest) and np.min(lowest) < low
    if prior.support.is_discrete or is_too_low or (not is_traced(highest) and np.max(highest) > high):
        transformed = type(prior) is dist.TransformedDistribution
        hint = " If it has narrower bounds, give its transform a `domain`." if transformed else ""
        raise InputError(f"{wanted}. {type(prior).__name__} has support {prior.support}.{hint}")
