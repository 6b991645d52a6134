"""Stochastic variational inference, from the NumPyro program alone."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm

from mmsbjax.errors import require_count, require_positive
from mmsbjax.inference.gradient.optimiser import optimise
from mmsbjax.inference.gradient.unconstrained import (
    Position,
    Program,
    as_argument,
    constrain,
    log_joint,
    start_positions,
)
from mmsbjax.inference.members import DRAW_MEGABYTES, Draw, affordable_draws, collect, group_axes_for
from mmsbjax.inference.pooling import Pool, Standing, pool_members
from mmsbjax.inference.rehearsal import Hiding, Rehearsal, refilled
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.inference.runtime.devices import put_on_devices
from mmsbjax.inference.runtime.replicas import map_replicas
from mmsbjax.models.links import LinkData
from mmsbjax.numerics import random
from mmsbjax.numerics.random import Key, derive_keys

DEFAULT_STEPS, DEFAULT_RATE = 1000, 0.02
BRIEF_STEPS = 300
START_GAP = 6.0  # a softer start lets the groups collapse into one
START_SCALE = 0.1
FEWEST_DRAWS, MOST_DRAWS = 16, 400
FEWEST_SAMPLING_STEPS = 300  # which leave the 19 draws that a 90% interval needs


@dataclass(frozen=True)
class SVI:
    """Variational inference with NumPyro's ELBO and Optax's Adam, for any model.

    On a static model it gives means, and no intervals. On `CEMMB` each start goes on as a Markov chain, which does.

    The rate is constant until the ELBO levels off, or 70% of the steps are spent, and then anneals to zero.
    `posterior.statistics["elbo"]` is the trace, and `posterior.info["stopped"]` says why it ended.

    Args:
        steps: The most steps. By default 1,000.
        learning_rate: Adam's rate. By default 0.02, or 0.03 for `CEMMB`.
        starts: Independent fits, which are pooled.
        draw_megabytes: The kept draws are thinned to this size.
        sampling_steps: For `CEMMB`, the length of each chain. By default 5,000, falling to 1,200 as the data grows.
    """

    steps: int | None = None
    learning_rate: float | None = None
    starts: int = 2
    draw_megabytes: float = DRAW_MEGABYTES
    sampling_steps: int | None = None

    def __post_init__(self) -> None:
        if self.sampling_steps is not None:
            require_count(self.sampling_steps, "sampling_steps", FEWEST_SAMPLING_STEPS)
        require_count(self.starts, "starts")
        require_positive(self.draw_megabytes, "draw_megabytes")
        if self.steps is not None:
            require_count(self.steps, "steps")
        if self.learning_rate is not None:
            require_positive(self.learning_rate, "learning_rate")

    def run(self, model: Program, data: LinkData, seed: int) -> Pool:
        program = as_argument(model)
        positions = start_positions(program, data, derive_keys(self.starts, seed, 0), START_GAP)
        shared = program, put_on_devices(data.densify_missing_pairs())
        guesses = positions, jax.tree.map(_start_scale, positions)
        steps, rate = self.steps or DEFAULT_STEPS, self.learning_rate or DEFAULT_RATE
        optimum = optimise(_mean_field_loss, guesses, shared, steps, rate, seed)

        def draw(index: int) -> Draw:
            return map_replicas(_draw, (derive_keys(self.starts, seed, 2, index), optimum.parameters), shared)

        kept = min(affordable_draws(draw(0).factors.senders.shape[1:], self.starts, self.draw_megabytes), MOST_DRAWS)
        count = max(kept, FEWEST_DRAWS)
        members, _ = collect(map(draw, range(count)), count, kept, group_axes_for(data))
        run = Run("SVI", MemberKind.START, "steps", optimum.elbo.shape[1], levelled_off=optimum.levelled_off)
        run = replace(run, statistics={"elbo": optimum.elbo})
        standing = Standing.by_fit(optimum.scores(), len(data.source))
        return pool_members(run, members, standing, data.count_degrees(), group_axes_for(data))


def briefly(method: Any, starts: int) -> SVI:
    """A short run in the manner of any method, with the fewest draws."""
    svi = method if isinstance(method, SVI) else SVI()
    return replace(
        svi, starts=min(svi.starts, starts), steps=min(svi.steps or BRIEF_STEPS, BRIEF_STEPS), draw_megabytes=1e-6
    )


def rehearse(method: Any, model: Program, data: LinkData, seed: int) -> Rehearsal | None:
    """For a method that has no warm-up to hide links in."""
    hiding = Hiding.for_links(len(data.source), seed)
    if (thinned := hiding.thin(data)) is None:
        return None
    pool = briefly(method, 2).run(model, refilled(thinned, len(data.source)), seed)
    return Rehearsal(hiding, pool.means, pool.weights)


def _start_scale(part: np.ndarray) -> np.ndarray:
    return np.full(part.shape, np.log(START_SCALE), np.float32)


def _sample_guide(key: Key, guess: tuple[Position, Position]) -> tuple[Position, Array]:
    """A reparameterized draw from the mean-field Normal guide, and its log density."""
    (centre, unravel), log_scale = ravel_pytree(guess[0]), ravel_pytree(guess[1])[0]
    noise = random.sample_normal(key, centre.shape)
    return unravel(centre + jnp.exp(log_scale) * noise), (norm.logpdf(noise) - log_scale).sum()


def _mean_field_loss(key: Key, guess: tuple[Position, Position], program: Program, data: LinkData) -> Array:
    """The negative ELBO. NumPyro's `Trace_ELBO` sums in an order that varies by process, which defeats the cache."""
    position, log_density = _sample_guide(key, guess)
    return log_density - log_joint(program, data, position)


def _draw(key: Key, guess: tuple[Position, Position], program: Program, data: LinkData) -> Draw:
    position, _ = _sample_guide(key, guess)
    return Draw(*constrain(program, data, position), {})
