"""The Metropolis moves that both Gibbs kernels share."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from mmsbjax.models.conjugate import MembershipPrior, ProbabilityPrior, RatePrior
from mmsbjax.models.support import support_bounds
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import TINY, Index, for_chunks, split_cpu_fusion
from mmsbjax.numerics.random import GammaAttempt, Key

type Rows = Float[Array, "*nodes groups"]
type Columns = Float[Array, "groups *nodes"]  # sums over groups then vectorize, whatever their number

BLOCK_WALK_STEPS = 6
GROUPS_PER_PROPOSAL = 4  # under a prior that is not a Dirichlet, a proposal for all groups at once is rarely accepted


def move_memberships(
    key: Key,
    prior: MembershipPrior,
    current: Columns,
    concentration: Columns,
    rates: Columns,
    compute_log_ratio: Callable[[Columns, Columns], Float[Array, "*nodes"]],
) -> tuple[Columns, Bool[Array, "*nodes"]]:
    """One move of each node, whose target is `Dirichlet(concentration) * exp(prior.correction) * f`.

    `compute_log_ratio(old, new)` is the change in `log f`. The proposal normalizes `Gamma(concentration) / rates`, and
    is exact for any positive `rates`. Returns the memberships, and whether each node's last proposal was accepted.
    """
    gamma_key, scale_key, turn_key, accept_key = random.split_key(key, 4)
    total, current_rate = concentration.sum(axis=0), (rates * current).sum(axis=0)
    # Times this draw, the current memberships are independent Gammas too, so any of them can be kept.
    scale = random.attempt_gamma(scale_key, total)
    kept = GammaAttempt(current * (scale.mantissa / current_rate), jnp.broadcast_to(scale.exponent, current.shape))
    fresh = random.attempt_gamma(gamma_key, concentration)
    fresh = fresh._replace(mantissa=fresh.mantissa / rates)
    num_turns = 1 if prior.other is None else -(-len(current) // GROUPS_PER_PROPOSAL)
    turns = (random.sample_uniform(turn_key, current.shape) * num_turns).astype(jnp.int32) if num_turns > 1 else 0

    def run_turn(turn: Index, carry: tuple[GammaAttempt, Columns, Array]) -> tuple[GammaAttempt, Columns, Array]:
        gammas, old, _ = carry
        proposed = _select(fresh.is_accepted & (turns == turn), fresh, gammas)
        # With tiny concentrations, every draw of a node may be far below the least float32.
        weights = proposed.mantissa * jnp.exp(proposed.exponent - proposed.exponent.max(axis=0))
        new = random.to_simplex(split_cpu_fusion(weights + TINY), axis=0)
        log_ratio = total * jnp.log((rates * new).sum(axis=0) / (rates * old).sum(axis=0))
        log_ratio += compute_log_ratio(old, new) + prior.correction(new.T) - prior.correction(old.T)
        is_accepted = random.accept_proposal(random.fold_in(accept_key, turn), log_ratio) & scale.is_accepted
        is_accepted = lax.optimization_barrier(is_accepted)
        return *_select(is_accepted, (proposed, new), (gammas, old)), is_accepted

    return for_chunks(num_turns, 1, run_turn, (kept, current, jnp.zeros(total.shape, bool)))[1:]


def move_blocks(
    key: Key,
    prior: RatePrior | ProbabilityPrior,
    current: Float[Array, "groups groups"],
    proposal: Float[Array, "groups groups"],
    concentration: Float[Array, "groups groups"],
    compute_cost: Callable[[Array], Array],
) -> Float[Array, "groups groups"]:
    """Turn a `proposal` from the conjugate conditional, `x**(concentration - 1) exp(-cost(x))`, into an exact move.

    Under a prior that is not conjugate, it is never accepted from far out in the tail, nor where the data push against
    a bound of the support, so a random walk in logs follows it.
    """
    if prior.other is None:
        return proposal
    event_shape, shape = prior.other.event_shape, concentration.shape
    event_axes = tuple(range(-len(event_shape), 0))
    # Initial values from the data may lie outside the prior's support.
    low, high = support_bounds(prior.other)
    current = jnp.where(current <= low, low * 1.0001, jnp.where(current >= high, high * 0.9999, current))

    def decide(key: Key, blocks: Array, proposal: Array, log_ratio: Any) -> Array:
        before = prior.correction(blocks)
        log_ratio += prior.correction(proposal) - jnp.where(jnp.isfinite(before), before, -jnp.inf)
        return jnp.where(random.accept_proposal(key, log_ratio), proposal, blocks)

    def walk(index: Array, blocks: Array) -> Array:
        size_key, step_key, mask_key, accept_key = random.split_key(random.fold_in(walk_key, index), 4)
        # Sizes run from 2 down to the width of a density that is pressed against a bound.
        size = 2 * (2 + 2 * concentration) ** -random.sample_uniform(size_key, shape)
        step = size * random.sample_normal(step_key, shape)
        if event_axes:  # one decision for many blocks, so move about one of them
            step *= random.sample_uniform(mask_key, shape) * math.prod(event_shape) < 1.5
        moved = blocks * jnp.exp(step)
        log_ratio = concentration * step - (compute_cost(moved) - compute_cost(blocks))
        return decide(accept_key, blocks, moved, log_ratio.sum(axis=event_axes, keepdims=True))

    proposal_key, walk_key = random.split_key(key)
    num_steps = BLOCK_WALK_STEPS * math.prod(event_shape[-1:])
    return lax.fori_loop(0, num_steps, walk, decide(proposal_key, current, proposal, 0))


def sample_prior_memberships(key: Key, prior: MembershipPrior, concentration: Rows) -> Rows:
    """A draw for each row of `concentration`, which is the prior's own if that is a Dirichlet."""
    if prior.other is not None:
        return random.to_simplex(prior.other.sample(random.to_jax_key(key), concentration.shape[:-1]))
    return sample_dirichlet(key, concentration)


def sample_dirichlet(key: Key, concentration: Rows) -> Rows:
    logs = random.sample_log_gamma(key, concentration, -jnp.inf)
    return random.to_simplex(jnp.exp(logs - logs.max(axis=-1, keepdims=True)))


def _select[Tree](mask: Bool[Array, "..."], if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda left, right: jnp.where(mask, left, right), if_true, if_false)
