"""The interface of a Gibbs kernel, and the loop that runs its sweeps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData
from mmsbjax.numerics.arrays import Index
from mmsbjax.numerics.random import Key, fold_in

type BlockShape = tuple[int, int]


class SamplingAlgorithm(NamedTuple):
    """A pair of functions, as in BlackJAX. `init` runs on the host; `step` is pure."""

    init: Callable[..., Any]
    step: Callable[..., tuple[Any, Any]]


class SweepInfo(NamedTuple):
    """What one sweep reports.

    Attributes:
        log_likelihood: For `DegreeCorrectedMMSB`, of the state before the sweep, with an unbiased estimate of the
            unobserved pairs' term. For `MMSB`, of the state after it.
        acceptance_rate: The fraction of the nodes whose membership proposal was accepted.
    """

    log_likelihood: Float[Array, ""]
    acceptance_rate: Float[Array, ""]


class Kernel[Priors, State](NamedTuple):
    """The operations on one replica's state. Chains and the particle filter use these, and never a state's fields."""

    build_priors: Callable[[Any, BlockShape], Priors]
    """`(model, block_shape)`: the model as the kernel reads it, for a state with blocks of that shape."""
    init: Callable[..., State]
    """`(model, initial_values)`: an unpadded state on the host, which has not seen any data."""
    reindex: Callable[[State, Any, BlockShape], State]
    """`(state, order, block_shape)`: with the nodes in `order`, where -1 is a new one, and the groups padded or cut."""
    step: Callable[[Key, Priors, State, LinkData, Index], tuple[State, SweepInfo, Factors]]
    """`(key, priors, state, data, sweep_index)`: one sweep. It also returns the factors of the given state."""
    compute_factors: Callable[[Priors, State, LinkData], Factors]
    extend: Callable[[Key, Priors, State, LinkData, LinkData], tuple[State, Array]]
    """`(key, priors, state, before, after)`: the state with the new nodes of `after`, and its log importance weight."""
    get_sites: Callable[[State, LinkData], dict[str, Array]]
    """The small parameters, by site name."""
    has_activities: bool
    """If so, a node with no link says nothing of its memberships."""
    update_roles: Callable[[Key, Priors, State, LinkData, LinkData], State] | None = None
    """`(key, priors, state, before, after)`, for a state with latent roles of distinct pairs, when the data change."""
    resample_pairs: Callable[[Key, Priors, State, LinkData, Array], State] | None = None
    """`(key, priors, state, data, num_pairs)`: redraw the roles of about so many random pairs."""


class SweepResult[State](NamedTuple):
    state: State
    factors: Factors  # of `state`
    mean_factors: Factors  # over the last sweeps
    sites: dict[str, Array]  # of `state`
    info: SweepInfo  # of the last sweep


def run_sweeps[Priors, State](
    kernel: Kernel[Priors, State],
    key: Key,
    state: State,
    priors: Priors,
    data: LinkData,
    num_sweeps: Index,
    num_averaged: Index = 1,
    first_index: Index = 0,
) -> SweepResult[State]:
    """The mean is over the last `num_averaged` states. The counts may be traced, so that all runs share one program."""

    def run_sweep(index: Array, carry: tuple[State, Factors, SweepInfo]) -> tuple[State, Factors, SweepInfo]:
        state, total, _ = carry
        state, info, factors = kernel.step(fold_in(key, index), priors, state, data, first_index + index)
        is_averaged = index > num_sweeps - num_averaged
        return state, jax.tree.map(lambda total, part: total + is_averaged * part, total, factors), info

    zeros = kernel.compute_factors(priors, state, data).map(jnp.zeros_like)
    initial = state, zeros, SweepInfo(jnp.zeros(()), jnp.zeros(()))
    state, total, info = lax.fori_loop(0, num_sweeps, run_sweep, initial)
    factors = kernel.compute_factors(priors, state, data)
    mean = jax.tree.map(lambda total, part: (total + part) / num_averaged, total, factors)
    return SweepResult(state, factors, mean, kernel.get_sites(state, data), info)
