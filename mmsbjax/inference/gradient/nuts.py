"""The No-U-Turn sampler, from the NumPyro program alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from mmsbjax.errors import InputError, require_count, require_positive
from mmsbjax.inference.gradient.unconstrained import (
    Position,
    Program,
    as_argument,
    constrain,
    describe,
    log_joint,
    start_positions,
)
from mmsbjax.inference.members import DRAW_MEGABYTES, Draw, affordable_draws, collect, group_axes_for, steps_per_draw
from mmsbjax.inference.pooling import Pool, Standing, pool_members
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.inference.runtime.devices import fetch, put_on_devices
from mmsbjax.inference.runtime.replicas import map_replicas, select_replicas
from mmsbjax.models.likelihoods import log_likelihood
from mmsbjax.models.links import LinkData
from mmsbjax.numerics.random import Key, derive_keys, to_jax_key
from mmsbjax.progress import progress_bar

START_GAP = 3.0
DRAWS_PER_PIECE = 10

type Density = Callable[..., Array]  # (*shared, position) -> log density
type Recorder = Callable[
    ..., tuple[Any, dict[str, Array], dict[str, Array]]
]  # (*shared, position) -> draw, sites, statistics


@dataclass(frozen=True)
class NUTS:
    """BlackJAX's No-U-Turn sampler with window adaptation, for any model. Best kept to a few hundred nodes.

    Args:
        draws: Per chain, after warm-up.
        chains: Each starts from its own clustering of the network.
        warm_up: Steps of adaptation per chain.
        target_acceptance: Raise it if there are divergences.
        max_depth: A draw takes at most `2**max_depth` gradients.
        draw_megabytes: The kept draws are thinned to this size.
    """

    draws: int = 500
    chains: int = 4
    warm_up: int = 400
    target_acceptance: float = 0.9
    max_depth: int = 8
    draw_megabytes: float = DRAW_MEGABYTES

    def __post_init__(self) -> None:
        for name in ("draws", "chains", "warm_up", "max_depth"):
            require_count(getattr(self, name), name)
        require_positive(self.draw_megabytes, "draw_megabytes")
        if not 0 < self.target_acceptance < 1:
            raise InputError(f"target_acceptance must be between 0 and 1, not {self.target_acceptance!r}.")

    def run(self, model: Program, data: LinkData, seed: int) -> Pool:
        program = as_argument(model)
        positions = start_positions(program, data, derive_keys(self.chains, seed, 0), START_GAP)
        kept = affordable_draws(describe(program, data).senders.shape, self.chains, self.draw_megabytes)
        steps = self.sample(
            log_joint, _record, positions, (program, put_on_devices(data.densify_missing_pairs())), seed
        )
        draws = (Draw(*step) for step in steps)
        members, statistics = collect(draws, self.draws, kept, group_axes_for(data))
        spacing = steps_per_draw(self.draws, kept)
        run = Run("NUTS", MemberKind.CHAIN, "draws", self.draws, spacing, statistics=statistics)
        standing = Standing.by_fit(statistics["log_likelihood"].mean(axis=1), len(data.source))
        return pool_members(run, members, standing, data.count_degrees(), group_axes_for(data))

    def sample(
        self, density: Density, record: Recorder, positions: Position, shared: tuple, seed: int
    ) -> Iterator[Any]:
        """For each draw, what `record` makes of the chains' stacked positions, with the sampler's statistics added."""
        with progress_bar(self.warm_up + self.draws, "NUTS", "draw") as bar:
            adaptation = density, self.warm_up, self.target_acceptance, self.max_depth
            tuned = map_replicas(_adapt, (derive_keys(self.chains, seed, 1), positions), (shared,), (adaptation,))
            bar.update(self.warm_up)
            for first in range(0, self.draws, DRAWS_PER_PIECE):
                keys, settings = derive_keys(self.chains, seed, 2, first), (density, record, self.max_depth)
                tuned, draws = map_replicas(_advance, (keys, tuned), (shared,), (settings,))
                draws = fetch(draws)
                for index in range(min(DRAWS_PER_PIECE, self.draws - first)):
                    yield select_replicas(draws, np.s_[:, index])
                    bar.update()


def _record(program: Program, data: LinkData, position: Position) -> tuple[Any, dict[str, Array], dict[str, Array]]:
    factors, sites = constrain(program, data, position)
    return factors, sites, {"log_likelihood": log_likelihood(factors, data, sites.get("burstiness"))}


def _adapt(settings: tuple[Density, int, float, int], key: Key, position: Position, shared: tuple) -> Any:
    import blackjax  # importing it starts JAX's backend

    density, steps, acceptance, depth = settings
    adaptation = blackjax.window_adaptation(
        blackjax.nuts,
        partial(density, *shared),
        target_acceptance_rate=acceptance,
        initial_step_size=0.1,
        adaptation_info_fn=lambda *_: None,
        max_num_doublings=depth,
    )
    (state, tuning), _ = adaptation.run(to_jax_key(key), position, steps)
    return state, tuning["step_size"], tuning["inverse_mass_matrix"]


def _advance(settings: tuple[Density, Recorder, int], key: Key, chain: Any, shared: tuple) -> Any:
    import blackjax

    density, record, depth = settings
    state, step_size, mass = chain
    kernel = blackjax.nuts(partial(density, *shared), step_size, mass, max_num_doublings=depth)

    def step(state: Any, key: Array) -> tuple[Any, Any]:
        state, info = kernel.step(key, state)
        draw, sites, statistics = record(*shared, state.position)
        statistics |= {
            "lp": state.logdensity,
            "energy": info.energy,
            "diverging": info.is_divergent,
            "acceptance_rate": info.acceptance_rate,
            "n_steps": info.num_integration_steps,
            "tree_depth": info.num_trajectory_expansions,
            "step_size": step_size,
        }
        return state, (draw, sites, statistics)

    state, drawn = lax.scan(step, state, jax.random.split(to_jax_key(key), DRAWS_PER_PIECE))
    return (state, step_size, mass), drawn
