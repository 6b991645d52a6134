"""CEMMB's priors: each is a NumPyro distribution, or a value that fixes the parameter."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from mmsbjax.errors import InputError
from mmsbjax.models.support import require_support


def checked(prior: Any, name: str, shape: tuple[int, ...] | None, low: float, high: float, values: str) -> Any:
    """A prior or a value within [low, high], single or of the given shape. `None` allows any one axis."""
    wanted = f"{name} must be a NumPyro distribution of {values}, or fixed {values}"
    if isinstance(prior, dist.Distribution):
        found = prior.shape()
        require_support(prior, low, high, wanted)
    else:
        prior = _numbers(prior, wanted)
        found = prior.shape
        if not ((prior >= low) & (prior <= high)).all():
            raise InputError(f"{wanted}. These run from {prior.min():g} to {prior.max():g}.")
    if found not in ((), shape) and not (shape is None and len(found) == 1):
        raise InputError(f"{name} has shape {found}, and needs one value or {shape or 'one for each node'}.")
    return prior


def checked_scale(prior: Any, name: str, groups: int) -> Any:
    """A prior or a value for one standard deviation, or for the K by K covariance of the logits."""
    wanted = f"{name} must be for one standard deviation above 0, or for a {groups} by {groups} covariance matrix"
    if isinstance(prior, dist.Distribution):
        if not prior.shape():
            return checked(prior, name, (), 0, math.inf, "positive numbers")
        valid = prior.shape() == (groups, groups) and prior.support is constraints.positive_definite
    else:
        prior = _numbers(prior, wanted)
        square = np.atleast_2d(prior)
        valid = prior.shape in ((), (groups, groups)) and np.allclose(square, square.T)
        valid = valid and np.linalg.eigvalsh(square)[0] > 0
    if not valid:
        raise InputError(f"{wanted}, such as LogNormal, Wishart or a fixed value.")
    return prior


def _numbers(value: Any, wanted: str) -> np.ndarray:
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
        raise InputError(f"{wanted}, not {value!r:.60}.")
    return numbers.astype(np.float32)


def shape_of(prior: Any) -> tuple[int, ...]:
    return prior.shape() if isinstance(prior, dist.Distribution) else prior.shape


def site(name: str, prior: Any, shape: tuple[int, ...] | None = None) -> Array:
    """A site of the given shape, by default the prior's own. A fixed value is a deterministic one."""
    own = shape_of(prior)
    shape = own if shape is None else shape
    if own != shape[len(shape) - len(own) :]:
        raise InputError(f"{name} has shape {own}, and needs {shape}.")
    if not isinstance(prior, dist.Distribution):
        return numpyro.deterministic(name, jnp.broadcast_to(prior, shape))
    independent = shape[: len(shape) - len(prior.event_shape)]
    return numpyro.sample(name, prior.expand(independent).to_event(len(independent)))


def normal(location: float = 0.0, scale: float = 1.0) -> dist.Distribution:
    return dist.Normal(location, scale, validate_args=False)


def half_normal() -> dist.Distribution:
    return dist.HalfNormal(1.0, validate_args=False)
