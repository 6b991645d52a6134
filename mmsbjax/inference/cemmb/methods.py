"""SVI and NUTS for CEMMB. SVI finds a mode, and Langevin dynamics in its guide's coordinates finds the spread."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jaxtyping import Float

from mmsbjax.errors import InputError
from mmsbjax.inference.cemmb import guide as cemmb_guide
from mmsbjax.inference.cemmb.guide import Guide, State, parameters_at
from mmsbjax.inference.cemmb.samples import draw_of, group_axes, with_trajectories
from mmsbjax.inference.cemmb.start import Guess, first_guesses
from mmsbjax.inference.gradient import langevin
from mmsbjax.inference.gradient.nuts import NUTS
from mmsbjax.inference.gradient.optimiser import Optimum, optimise
from mmsbjax.inference.gradient.svi import DEFAULT_STEPS, START_SCALE, SVI, briefly
from mmsbjax.inference.gradient.unconstrained import Position, log_joint
from mmsbjax.inference.limits import require_size
from mmsbjax.inference.members import Draw, affordable_draws, central_interval, collect, steps_per_draw
from mmsbjax.inference.pooling import Pool, Standing, pool_members
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.inference.runtime.devices import check_memory, fetch, put_on_devices
from mmsbjax.inference.runtime.replicas import map_replicas
from mmsbjax.models.cemmb.dynamics import walk, whitened
from mmsbjax.models.cemmb.likelihood import snapshots_log_likelihood
from mmsbjax.models.cemmb.model import CEMMB
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.factors import Factors
from mmsbjax.models.snapshots import AlignedSnapshots
from mmsbjax.numerics.random import Key, derive_keys

DEFAULT_RATE = 0.03
FEWEST_STEPS, MOST_STEPS, SAMPLING_EFFORT = 1200, 5000, 6e5
PAIRS_PER_LINK = 8  # a link costs as much as this many of the pairs that the paper's model scores
FEWEST_KEPT = 20  # draws a member; a 90% interval needs 19
HELD_ARRAYS, SCRATCH_ARRAYS = 90, 60  # of one float for each time, node and group, for each member
BYTES_PER_LINK = 200
REHEARSAL_DRAWS = 10
LEVEL = 0.9


class SnapshotFit(NamedTuple):
    pool: Pool  # with an axis of time
    susceptibility: Float[np.ndarray, "nodes 4"]  # mean, sd, lower and upper, from every draw and not only those kept


class Chains(NamedTuple):
    facts: Run
    draws: int
    steps: Iterator[Draw]  # `draws` of them


def prepare(snapshots: AlignedSnapshots, model: CEMMB, method: Any) -> SnapshotData:
    """The data as arrays, unless the method cannot fit it or its state would not fit in memory."""
    if not isinstance(method, SVI | NUTS):
        raise InputError(f"{type(method).__name__} does not work on CEMMB. Fit it with mx.SVI() or mx.NUTS().")
    times, nodes, links = len(snapshots.times), len(snapshots.nodes), sum(map(len, snapshots.links))
    array_bytes = 4.0 * model.groups * times * nodes
    check_memory(
        _members(method),
        HELD_ARRAYS * array_bytes + BYTES_PER_LINK * links / _members(method),
        SCRATCH_ARRAYS * array_bytes,
        f"{model!r} on {times:,} snapshots of {nodes:,} nodes",
        "Use longer intervals, fewer groups or a subgraph, or follow the network with mx.ParticleFilter.",
    )
    require_size(model.groups, nodes, not model.degree_corrected)
    return SnapshotData.from_snapshots(snapshots)


def run(method: SVI | NUTS, model: CEMMB, data: SnapshotData, seed: int) -> SnapshotFit:
    sampler: Callable[..., Chains] = _guided_chains if isinstance(method, SVI) else _nuts_chains
    facts, count, steps = sampler(method, model, data, seed)
    affordable = affordable_draws((data.present.size, model.groups), _members(method), method.draw_megabytes)
    spacing = min(steps_per_draw(count, affordable), max(count // FEWEST_KEPT, 1))
    members, statistics = collect(map(with_trajectories, steps), count, -(-count // spacing), group_axes(model))
    pulls, pooled = statistics.pop("susceptibility"), data.pooled()
    facts = replace(facts, steps_per_draw=spacing, statistics=facts.statistics | statistics)
    standing = Standing.by_fit(statistics["log_likelihood"].mean(axis=1), len(pooled.source))
    pool = pool_members(facts, members, standing, pooled.count_degrees(), group_axes(model))
    drawn = np.concatenate(pulls[pool.shares > 0]).astype(float)
    return SnapshotFit(pool, np.stack([drawn.mean(axis=0), drawn.std(axis=0), *central_interval(drawn, LEVEL)], axis=1))


def rehearse(method: SVI | NUTS, model: CEMMB, data: SnapshotData, time: int, seed: int) -> Factors:
    """A true forecast of the snapshot at `time`, from a short fit that sees only the earlier ones."""
    short, past = briefly(method, 1), data.before(time)
    guides, shared = optimise_guide(short, model, past, seed).parameters, put_on_devices((model, past))
    noises = np.random.default_rng(seed).standard_normal((REHEARSAL_DRAWS, 1, guides.size), np.float32)
    forecasts = [
        fetch(map_replicas(_draw, (derive_keys(1, seed, 2, index), noise, guides), shared).forecast)
        for index, noise in enumerate(noises)
    ]
    return Factors.stack(forecasts).map(lambda part: part.mean(axis=0))


def optimise_guide(method: SVI, model: CEMMB, data: SnapshotData, seed: int, patience: int = 0) -> Optimum:
    parameters, node_logits = first_guesses(derive_keys(method.starts, seed, 0), model, data)
    observations = np.repeat(node_logits[:, None], data.num_times, axis=1)
    log_scale = {name: np.full(part.shape, np.log(START_SCALE), np.float32) for name, part in parameters.items()}
    guides = Guide(parameters, log_scale, observations, np.zeros_like(observations))
    steps, rate = method.steps or DEFAULT_STEPS, method.learning_rate or DEFAULT_RATE
    return optimise(cemmb_guide.loss, guides, put_on_devices((model, data)), steps, rate, seed, patience)


def default_sampling_steps(model: CEMMB, data: SnapshotData) -> int:
    """A chain forgets its past in as many steps at any size, so a large network only gives up precision."""
    pairs = 0 if model.degree_corrected else data.num_times * data.num_nodes**2
    work = data.links.length + pairs / PAIRS_PER_LINK + 10 * data.present.size
    return int(np.clip(round(SAMPLING_EFFORT / np.sqrt(work), -2), FEWEST_STEPS, MOST_STEPS))


def _members(method: SVI | NUTS) -> int:
    return method.starts if isinstance(method, SVI) else method.chains


def _guided_chains(method: SVI, model: CEMMB, data: SnapshotData, seed: int) -> Chains:
    optimum = optimise_guide(method, model, data, seed)
    guides, shared = optimum.parameters, put_on_devices((model, data))
    length = method.sampling_steps or default_sampling_steps(model, data)
    schedule = langevin.Schedule.of(length)

    def steps() -> Iterator[Draw]:
        walked = langevin.sample(cemmb_guide.noise_density, guides.size, guides, shared, schedule, seed)
        for index, (noises, diverged) in enumerate(walked):
            stacked = derive_keys(method.starts, seed, 2, index), noises, guides
            yield _with_statistics(map_replicas(_draw, stacked, shared), {"diverging": diverged})

    facts = Run("SVI", MemberKind.CHAIN, "sampling_steps", length, levelled_off=optimum.levelled_off)
    return Chains(replace(facts, statistics={"elbo": optimum.elbo}), schedule.draws, steps())


def _draw(key: Key, noise: Float[Array, "size"], guide: Guide, model: CEMMB, data: SnapshotData) -> Draw:
    return draw_of(key, cemmb_guide.transport(noise, guide, model, data)[0], model, data)


def _with_statistics(draw: Draw, statistics: dict[str, Any]) -> Draw:
    return draw._replace(statistics=draw.statistics | statistics)


def _nuts_chains(method: NUTS, model: CEMMB, data: SnapshotData, seed: int) -> Chains:
    guesses, shared = first_guesses(derive_keys(method.chains, seed, 0), model, data), put_on_devices((model, data))
    positions = map_replicas(_with_innovations, (guesses,), shared)

    def steps() -> Iterator[Draw]:
        for index, (states, _, statistics) in enumerate(method.sample(log_joint, _record, positions, shared, seed)):
            stacked = derive_keys(method.chains, seed, 3, index), states
            yield _with_statistics(map_replicas(draw_of, stacked, shared), statistics)

    return Chains(Run("NUTS", MemberKind.CHAIN, "draws", method.draws), method.draws, steps())


def _with_innovations(guess: Guess, model: CEMMB, data: SnapshotData) -> Position:
    """The position at which every node stays at its first guess."""
    dynamics = parameters_at(model, data, guess.parameters)[0].dynamics

    def stay(mean: Array, scale: Array, _: None) -> tuple[Array, Array]:
        innovations = whitened(scale, guess.node_logits - mean)
        return innovations, innovations

    return guess.parameters | {"innovations": walk(model.influence, dynamics, data, None, stay)[1]}


def _record(model: CEMMB, data: SnapshotData, position: Position) -> tuple[State, dict, dict[str, Array]]:
    parameters, sites, _ = parameters_at(model, data, position)
    path, _ = walk(model.influence, parameters.dynamics, data, position["innovations"])
    factors = model.factors(path.positions, parameters.blocks, parameters.activities)
    return State(parameters, path, sites, snapshots_log_likelihood(factors, data, parameters.burstiness)), {}, {}
