"""Any prior, checked and restated as a conjugate one times a correction, which is the form that Gibbs kernels use.

Concrete values are checked and kept as NumPy arrays. Traced values, as under `vmap`, take the same steps in JAX.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import numpyro.distributions as dist
import scipy.special
from jax import Array, lax
from jaxtyping import Float
from numpyro.distributions import constraints

from mmsbjax.errors import InputError, require_positive
from mmsbjax.models.priors import Assortative, Covariates
from mmsbjax.models.support import require_support
from mmsbjax.network.sides import Sides
from mmsbjax.numerics.arrays import get_namespace, is_traced, pad_last_axes
from mmsbjax.numerics.random import LOG_FLOOR

MATCHING_DRAWS = 2000
UNUSED = 1e-12  # a concentration whose log-gamma draws always fall to the floor


class MembershipPrior(NamedTuple):
    """Dirichlet(concentration), or else `other`, which that Dirichlet approximates."""

    concentration: Float[Any, "*sides groups"]  # by side, if the sides differ in their number of groups
    other: dist.Distribution | None = None

    def by_node(self, sides: Sides | None) -> Float[Array, "*nodes groups"]:
        return self.concentration if self.concentration.ndim == 1 else jnp.asarray(self.concentration)[sides]

    def distribution(self) -> dist.Distribution:
        return dist.Dirichlet(self.concentration, validate_args=False) if self.other is None else self.other

    def correction(self, memberships: Float[Array, "*rows groups"]) -> Float[Array, "*rows"]:
        """The log ratio of the prior to its Dirichlet, up to a constant."""
        if self.other is None:
            return jnp.zeros(memberships.shape[:-1])
        return self.other.log_prob(memberships) - ((self.concentration - 1) * jnp.log(memberships)).sum(axis=-1)


class RatePrior(NamedTuple):
    """Gamma(concentration, rate) for each block, or else `other`, which those Gammas approximate."""

    concentration: Float[Any, "groups groups"]
    rate: Float[Any, "groups groups"]
    other: dist.Distribution | None = None

    def distribution(self) -> dist.Distribution:
        return dist.Gamma(self.concentration, self.rate, validate_args=False) if self.other is None else self.other

    def correction(self, blocks: Float[Array, "groups groups"]) -> Float[Array, "..."]:
        return _block_correction(self.other, blocks, (self.concentration - 1) * jnp.log(blocks) - self.rate * blocks)


class ProbabilityPrior(NamedTuple):
    """Beta(linked, absent) for each block (the paper's psi_1 and psi_0), or else `other`, which they approximate."""

    linked: Float[Any, "groups groups"]
    absent: Float[Any, "groups groups"]
    other: dist.Distribution | None = None

    def distribution(self) -> dist.Distribution:
        return dist.Beta(self.linked, self.absent, validate_args=False) if self.other is None else self.other

    def correction(self, blocks: Float[Array, "groups groups"]) -> Float[Array, "..."]:
        conjugate = (self.linked - 1) * jnp.log(blocks) + (self.absent - 1) * jnp.log1p(-blocks)
        return _block_correction(self.other, blocks, conjugate)


def _block_correction(prior: Any, blocks: Array, conjugate: Array) -> Array:
    """One log ratio for each part of the matrix that the prior treats as independent; it broadcasts over blocks."""
    joint = tuple(range(-len(prior.event_shape), 0))
    log_density = jnp.where(prior.support(blocks), prior.log_prob(blocks), -jnp.inf)
    return jnp.expand_dims(log_density, joint) - conjugate.sum(axis=joint, keepdims=True)


def membership_prior(prior: Any, groups: int) -> MembershipPrior:
    if isinstance(prior, Covariates):
        raise InputError(
            "Covariates is a prior for DegreeCorrectedMMSB only. Use that model (--model degree-corrected)."
        )
    if _is_number(prior):
        concentration = prior if is_traced(prior) else require_positive(np.asarray(prior).item(), "membership_prior")
        return MembershipPrior(_broadcast(concentration, (groups,)))
    while isinstance(prior, dist.Independent) and not prior.reinterpreted_batch_ndims:
        prior = prior.base_dist
    wanted = f"a number, or one NumPyro distribution on the simplex of {groups} groups, such as Dirichlet(alphas)"
    if not isinstance(prior, dist.Distribution) or prior.support is not constraints.simplex:
        raise InputError(f"membership_prior must be {wanted}. {type(prior).__name__} is not on the simplex.")
    if prior.shape() != (groups,):
        raise InputError(
            f"membership_prior must be {wanted}. This one has shape {prior.shape()}. "
            "For a prior that differs between nodes, use mx.priors.Covariates, or a model that ends in mx.observe."
        )
    if type(prior) is dist.Dirichlet:
        return MembershipPrior(*_positive(prior, (groups,), "concentration"))
    if groups == 1:
        return MembershipPrior(np.ones(1, np.float32))
    return MembershipPrior(_broadcast(_match_dirichlet(_sample_prior(prior)), (groups,)), prior)


def sided_membership_prior(priors: Sequence[Any], shape: tuple[int, int]) -> MembershipPrior:
    """For sources and targets, with a prior each. The side with fewer groups leaves its last columns unused."""
    if shape[0] == shape[1]:
        return membership_prior(priors[0], shape[0])
    if not all(map(_is_number, priors)):
        raise InputError(
            f"With {shape[0]} and {shape[1]} groups, no one distribution suits both sides. Give membership_prior a "
            "number or Covariates, or give the sides the same number of groups."
        )
    rows = [membership_prior(*side).concentration for side in zip(priors, shape, strict=True)]
    return MembershipPrior(get_namespace(*rows).stack([pad_last_axes(row, max(shape), fill=UNUSED) for row in rows]))


def rate_prior(prior: Any, groups: tuple[int, int]) -> RatePrior:
    if isinstance(prior, Assortative):
        linked, absent, _ = probability_prior(prior, groups)
        mean = linked / (linked + absent)
        return RatePrior(linked, linked * mean.sum() / mean)
    prior = _block_distribution(prior, groups, math.inf, "positive numbers, such as Gamma or LogNormal")
    if type(prior) is dist.Gamma:
        concentration, rate = _positive(prior, groups, "concentration", "rate")
        return RatePrior(concentration, rate)
    concentration, rate = _match_gamma(_sample_prior(prior))
    return RatePrior(_broadcast(concentration, groups), _broadcast(rate, groups), prior)


def probability_prior(prior: Any, groups: tuple[int, int]) -> ProbabilityPrior:
    prior = _block_distribution(prior, groups, 1.0, "probabilities, such as Beta or Uniform(0, 1)")
    if type(prior) in (dist.Beta, dist.BetaProportion, Assortative):
        linked, absent = _positive(prior, groups, "concentration1", "concentration0")
        return ProbabilityPrior(linked, absent)
    draws = _sample_prior(prior).clip(max=1 - 1e-7)
    matched = _match_dirichlet(get_namespace(draws).stack([draws, 1 - draws], axis=-1))
    return ProbabilityPrior(_broadcast(matched[..., 0], groups), _broadcast(matched[..., 1], groups), prior)


def _block_distribution(prior: Any, groups: tuple[int, int], highest: float, values: str) -> dist.Distribution:
    """Check a block prior, and strip the `expand` and `to_event` that only restate its shape."""
    wanted = f"block_prior must be a NumPyro distribution of {values}"
    if not isinstance(prior, dist.Distribution):
        raise InputError(f"{wanted}, not {prior!r}.")
    if prior.shape() not in ((), groups):
        size = f"{groups[0]} by {groups[1]}"
        raise InputError(f"{wanted}: one for all blocks, or {size}. This one has shape {prior.shape()}.")
    while isinstance(prior, dist.Independent | dist.ExpandedDistribution):
        prior = prior.base_dist
    require_support(prior, 0, highest, wanted)
    return prior


def _positive(prior: dist.Distribution, shape: tuple[int, ...], *names: str) -> list[Any]:
    values = [_broadcast(getattr(prior, name), shape) for name in names]
    if not is_traced(values) and not all(((value > 0) & np.isfinite(value)).all() for value in values):
        raise InputError(f"The parameters of a {type(prior).__name__} prior must be above 0.")
    return values


def _is_number(prior: Any) -> bool:
    return isinstance(prior, Real) or (isinstance(prior, np.ndarray | Array) and prior.ndim == 0)


def _broadcast(values: Any, shape: tuple[int, ...]) -> Float[Any, "*shape"]:
    if is_traced(values):
        return jnp.broadcast_to(values, shape).astype(np.float32)
    return np.broadcast_to(np.asarray(values, np.float32), shape).copy()


def _sample_prior(prior: dist.Distribution) -> Float[Any, "draws ..."]:
    try:
        draws = jax.jit(lambda key: prior.sample(key, (MATCHING_DRAWS,)))(jax.random.key(0))
    except NotImplementedError:
        raise InputError(f"{type(prior).__name__} cannot be a prior without a `sample` method. Add one.") from None
    return (draws if is_traced(draws) else np.asarray(draws, float)).clip(min=math.exp(LOG_FLOOR))


def _iterate[Value](update: Callable[[Any, Value], Value], value: Value, num_steps: int) -> Value:
    """Apply `update(special, value)` repeatedly, where `special` is SciPy's or JAX's module of special functions."""
    if is_traced(value):
        return lax.fori_loop(0, num_steps, lambda _, value: update(jax.scipy.special, value), value)
    for _ in range(num_steps):
        value = update(scipy.special, value)
    return value


def _match_gamma(draws: Float[Any, "draws ..."]) -> tuple[Float[Any, "..."], Float[Any, "..."]]:
    """The concentration and rate with the same mean and variance of logs. Heavy tails make the plain mean useless."""
    xp = get_namespace(draws)
    mean, variance = xp.log(draws).mean(axis=0), xp.maximum(xp.log(draws).var(axis=0), 1e-8)

    def update(special: Any, parameters: tuple[Any, Any]) -> tuple[Any, Any]:
        """Newton's method on the reciprocal of the trigamma function, which is nearly linear."""
        trigamma, slope = (special.polygamma(order, parameters[0]) for order in (1, 2))
        concentration = xp.maximum(parameters[0] + trigamma * (1 - trigamma / variance) / slope, 1e-3)
        return concentration, xp.exp(special.digamma(concentration) - mean)

    return _iterate(update, (0.5 + 1 / variance, xp.ones_like(mean)), 20)


def _match_dirichlet(draws: Float[Any, "draws ... parts"]) -> Float[Any, "... parts"]:
    """The maximum-likelihood Dirichlet, by Minka's (2000) fixed point from the method of moments."""
    xp = get_namespace(draws)
    mean, mean_log = draws.mean(axis=0), xp.log(draws).mean(axis=0)
    total = (mean * (1 - mean)).sum(axis=-1, keepdims=True) / (draws.var(axis=0).sum(axis=-1, keepdims=True) + 1e-12)

    def update(special: Any, concentration: Any) -> Any:
        step = special.digamma(concentration.sum(axis=-1, keepdims=True)) + mean_log - special.digamma(concentration)
        return concentration * xp.exp(step / (concentration * special.polygamma(1, concentration)))

    return _iterate(update, xp.maximum(mean * (total - 1), 1e-2), 200)
