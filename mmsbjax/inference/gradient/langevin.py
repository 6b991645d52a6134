"""Underdamped Langevin dynamics, for a density that a guide has already made roughly standard normal.

There is no Metropolis test, which would force ever smaller steps as the dimension grows. The BAOAB splitting
needs none on a normal density, whose positions it samples exactly at any stable step.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from mmsbjax.errors import InferenceError
from mmsbjax.inference.members import steps_per_draw
from mmsbjax.inference.runtime.devices import fetch
from mmsbjax.inference.runtime.replicas import count_replicas, map_replicas
from mmsbjax.numerics import random
from mmsbjax.numerics.random import Key, derive_keys
from mmsbjax.progress import progress_bar

STEP_SIZE, SHRINKING = 0.45, 0.8
FRICTION = 0.1  # low, so that momentum carries a chain along the ridges that the guide cannot see
WARM_UP, ADAPTATION_RATE = 400, 0.01
MOST_DRAWS, LEAST_SPACING = 250, 10
TOP_SPEED = 6.0  # of a standard normal momentum, so that a stable chain is all but never held back
SPEEDING, SPEEDING_SHARE = 0.3, 1e-4  # a chain has diverged if more coordinates a step than both are held back
LEAST_STEP_SIZE = 0.02

type Vector = Float[Any, "coordinates"]
type Density = Callable[..., Float[Array, ""]]  # (position, the chain's own argument, *shared) -> log density


class Walker(NamedTuple):
    position: Vector
    momentum: Vector
    force: Vector
    curvature: Vector  # the mean squared force, which is the mean second derivative
    step_size: Float[Any, ""]


class Schedule(NamedTuple):
    warm_up: int  # these two count pieces, each of which ends in a draw
    draws: int
    spacing: int  # steps a piece

    @classmethod
    def of(cls, steps: int) -> Schedule:
        spacing = max(LEAST_SPACING, steps_per_draw(steps - WARM_UP, MOST_DRAWS))
        warm_up = min(WARM_UP, steps // 3) // spacing
        return cls(warm_up, steps // spacing - warm_up, spacing)


def sample(
    density: Density, size: int, chain_args: Any, shared: tuple, schedule: Schedule, seed: int
) -> Iterator[tuple[Float[Any, "chains size"], Bool[np.ndarray, "chains"]]]:
    """For each draw, the chains' positions, and whether each diverged on the way. `chain_args` is stacked by chain."""
    num_chains, pieces = count_replicas(chain_args), schedule.warm_up + schedule.draws
    position, momentum = np.random.default_rng(seed).standard_normal((num_chains, 2, size), np.float32).swapaxes(0, 1)
    zeros = np.zeros((num_chains, size), np.float32)
    walkers = Walker(position, momentum, zeros, zeros + 1, np.full(num_chains, STEP_SIZE, np.float32))
    with progress_bar(pieces * schedule.spacing, "Langevin", "step") as bar:
        for piece in range(pieces):
            warming = piece < schedule.warm_up
            stacked = derive_keys(num_chains, seed, 4, piece), walkers, chain_args
            walkers, diverged = map_replicas(
                _advance, stacked, (np.int32(schedule.spacing), np.bool_(warming), shared), (density,)
            )
            if fetch(walkers.step_size).min() < SHRINKING * LEAST_STEP_SIZE:
                raise InferenceError(
                    "The sampler that follows SVI diverged at every step size. Give SVI more steps, check that no "
                    "prior is far from what the data says, or fit with mx.NUTS()."
                )
            bar.update(schedule.spacing)
            if not warming:
                yield walkers.position, fetch(diverged)


def _advance(
    density: Density, key: Key, walker: Walker, own: Any, steps: Array, warming: Array, shared: tuple
) -> tuple[Walker, Bool[Array, ""]]:
    def step(index: Array, carry: tuple[Walker, Array]) -> tuple[Walker, Array]:
        (position, momentum, force, curvature, step_size), speeding = carry
        stride = step_size * lax.rsqrt(jnp.maximum(curvature, 1))
        pushed = momentum + stride * force
        before = jnp.clip(pushed, -TOP_SPEED, TOP_SPEED)
        kept = jnp.exp(-FRICTION * step_size)
        after = kept * before + jnp.sqrt(1 - kept**2) * random.sample_normal(random.fold_in(key, index), position.shape)
        position = position + stride * (before + after) / 2
        force = jax.grad(density)(position, own, *shared)
        # One step may at most double it, or a start far out would leave a coordinate crawling.
        curvature += warming * ADAPTATION_RATE * (jnp.minimum(force**2, curvature / ADAPTATION_RATE) - curvature)
        return Walker(position, after, force, curvature, step_size), speeding + (pushed != before).sum()

    moved, speeding = lax.fori_loop(0, steps, step, (walker, jnp.int32(0)))
    unstable = ~warming & (speeding > steps * max(SPEEDING, SPEEDING_SHARE * len(walker.position)))
    diverged = unstable | ~jnp.isfinite(moved.force).all()
    # After a divergence: from where these steps began, the other way, in shorter steps.
    reversed_walker = walker._replace(momentum=-walker.momentum, step_size=SHRINKING * walker.step_size)
    return jax.tree.map(partial(jnp.where, diverged), reversed_walker, moved), diverged
