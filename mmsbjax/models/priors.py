"""Priors that NumPyro lacks."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float
from numpyro.distributions import constraints

from mmsbjax.errors import InputError, require_groups, require_positive
from mmsbjax.numerics.arrays import is_traced

__all__ = ["Assortative", "Covariates", "LogisticNormal"]


class LogisticNormal(dist.Distribution):
    """Memberships that are the softmax of a zero-sum normal, so that no group is favoured.

    A larger `scale` gives purer memberships: at 1 they are well mixed, at 3 most lie near a corner.
    """

    arg_constraints = {"scale": constraints.positive}  # noqa: RUF012 (NumPyro's declaration)
    support = constraints.simplex
    pytree_data_fields = ("scale",)
    pytree_aux_fields = ("groups",)

    def __init__(self, groups: int, scale: float = 1.0) -> None:
        self.groups = require_groups(groups)
        if np.ndim(scale):
            raise InputError(f"LogisticNormal takes one scale for all groups, not one of shape {np.shape(scale)}.")
        self.scale: Any = scale if is_traced(scale) else np.float32(require_positive(np.asarray(scale).item(), "scale"))
        super().__init__(batch_shape=(), event_shape=(self.groups,), validate_args=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Float[Array, "*sample groups"]:
        return jax.nn.softmax(self.scale * jax.random.normal(key, (*sample_shape, self.groups)))

    def log_prob(self, value: Float[Array, "*sample groups"], intermediates: None = None) -> Float[Array, "*sample"]:
        logs = jnp.log(value)
        centred = (logs - logs.mean(axis=-1, keepdims=True)) / self.scale
        normaliser = (self.groups - 1) * jnp.log(self.scale * math.sqrt(2 * math.pi)) + math.log(self.groups) / 2
        return -(centred**2 / 2 + logs).sum(axis=-1) - normaliser

    @property
    def mean(self) -> Float[Array, "groups"]:
        return jnp.full(self.groups, 1 / self.groups)


class Assortative(dist.Beta):
    """A block prior under which groups link mostly within themselves.

    Blocks are independent Betas with mean `within` on the diagonal and `between` off it. `strength` is the prior's
    weight, in links per block. The degree-corrected model, whose blocks are shares of all links, takes Gammas of the
    same strength whose means are in the same ratio.
    """

    def __init__(self, groups: int, within: float = 0.3, between: float = 0.01, strength: float = 1.0) -> None:
        if not is_traced((between, within)) and not 0 < between <= within < 1:
            raise InputError(f"Assortative needs 0 < between <= within < 1, not {between=} and {within=}.")
        xp: Any = jnp if is_traced((within, between, strength)) else np
        mean = xp.where(np.eye(require_groups(groups), dtype=bool), within, between).astype(np.float32)
        links = xp.full_like(mean, strength if is_traced(strength) else require_positive(strength, "strength"))
        self.arguments = {"groups": groups, "within": within, "between": between, "strength": strength}
        super().__init__(links, links * (1 - mean) / mean)


class Covariates:
    """A `membership_prior` for `DegreeCorrectedMMSB` that depends on the nodes' attributes.

    Each value of a categorical attribute makes each group likelier or less likely by a factor of its own, and a number
    does so by a factor for each standard deviation. How much an attribute matters is learned, so an irrelevant one does
    no harm. `posterior.coefficients` has the effects.

    Args:
        attributes: Columns of `network.attributes`. A missing value has no effect.
    """

    def __init__(self, attributes: Any) -> None:
        names = [attributes] if isinstance(attributes, str) else list(attributes) if np.iterable(attributes) else []
        if not names or not all(isinstance(name, str | int) for name in names) or hasattr(attributes, "columns"):
            raise InputError(
                f'Covariates takes names of attributes, such as ["office", "age"], not {attributes!r:.60}.'
            )
        self.attributes = tuple(dict.fromkeys(names))

    def __repr__(self) -> str:
        return f"Covariates({list(self.attributes)})"
