"""Batch Gibbs sampling: several chains of a model's hand-written kernel."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mmsbjax.errors import InputError, require_count, require_positive
from mmsbjax.inference.crossover import can_recombine, pair_chains
from mmsbjax.inference.limits import require_groups_for
from mmsbjax.inference.mcmc.base import Kernel
from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel, get_kernel
from mmsbjax.inference.mcmc.pair_gibbs import COLLAPSED_KERNEL
from mmsbjax.inference.members import DRAW_MEGABYTES, affordable_draws, collect, group_axes_for, steps_per_draw
from mmsbjax.inference.pooling import Pool, Standing, pool_members
from mmsbjax.inference.rehearsal import Hiding, Rehearsal
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.inference.runtime import cost_model
from mmsbjax.inference.runtime.chains import WARMUP_STAGES, Chains, ShardedChains, summarize_hyperparameters
from mmsbjax.inference.runtime.devices import estimate_device_bytes, get_device_limit, get_devices, prefer_cpu
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import MMSB
from mmsbjax.models.shape import Shape
from mmsbjax.progress import progress_bar

MIN_STAGE_LENGTH = 3  # the sweeps that must follow a crossover
# Where they are cheap and still long enough, twice the chains, each shorter, give a more stable consensus.
MIN_SWEEPS_TO_DOUBLE_CHAINS, MAX_WORK_TO_DOUBLE_CHAINS, DOUBLED_LENGTH_FRACTION = 100, 1.8e5, 0.6
MIN_CHUNK_WORK = 5e4  # a shorter run would be mostly the cost of the call
MIN_CHUNKS, MAX_CHUNKS = 150, 500
MIN_SHARDED_WORK = 2e5  # the least that is worth spare devices


@dataclass(frozen=True)
class Gibbs:
    """The model's best sampler, started from spectral clusterings of the network.

    Args:
        sweeps: Per chain; the first third is warm-up. By default from 400 down to 40, as the network grows; 8
            chains get three fifths of that.
        chains: By default 4, or 2 on a large network; or 8 on a small one, if `sweeps` is left out too. With 4 or
            more, they search in couples during warm-up.
        draw_megabytes: The kept draws are thinned to this size.
        span_devices: Spread each chain of a `DegreeCorrectedMMSB` over all of JAX's devices, and run them in turn. By
            default, only if a chain would not fit on one, or if the network is large and devices would be idle.
    """

    sweeps: int | None = None
    chains: int | None = None
    draw_megabytes: float = DRAW_MEGABYTES
    span_devices: bool | None = None

    def __post_init__(self) -> None:
        require_positive(self.draw_megabytes, "draw_megabytes")
        for name in ("sweeps", "chains"):
            if getattr(self, name) is not None:
                require_count(getattr(self, name), name)

    def run(self, model: StaticModel, data: LinkData, seed: int) -> Pool:
        kernel = get_kernel(model, "Gibbs")
        work = cost_model.estimate_work(model, data)
        sweeps, chains = cost_model.get_default_run(work)
        is_cheap = cost_model.scale_work(model, work) <= MAX_WORK_TO_DOUBLE_CHAINS
        if self.sweeps is None and self.chains is None and sweeps >= MIN_SWEEPS_TO_DOUBLE_CHAINS and is_cheap:
            sweeps, chains = int(DOUBLED_LENGTH_FRACTION * sweeps), 2 * chains
        plan = _Plan("Gibbs", self.sweeps or sweeps, self.chains or chains, work, self.draw_megabytes, True)
        if self.span_devices and kernel is not EDGE_KERNEL:
            raise InputError(f"A chain of {model!r} cannot span devices. Leave out span_devices.")
        is_small = cost_model.is_faster_on_cpu(model, work * plan.num_sweeps * plan.num_chains)
        with prefer_cpu(is_small and not self.span_devices):
            is_sharded = kernel is EDGE_KERNEL and self._is_sharded(model, data, plan)
            return _run_chains(plan, kernel, model, data, seed, is_sharded)

    def _is_sharded(self, model: StaticModel, data: LinkData, plan: _Plan) -> bool:
        if (num_devices := len(get_devices())) == 1 or self.span_devices is not None:
            return num_devices > 1 and bool(self.span_devices)
        sizes = cost_model.estimate_replica_bytes(model, data.num_nodes, len(data.source), data.directed)
        limit = get_device_limit()
        is_too_large = limit is not None and estimate_device_bytes(plan.num_chains, *sizes) > limit.size
        return is_too_large or (plan.num_chains < num_devices and plan.work > MIN_SHARDED_WORK)


@dataclass(frozen=True)
class CollapsedGibbs:
    """The batch sampler of Kobayashi and Eguchi (2014, Fig. 2) for `MMSB`: random roles, then one pair at a time.

    It mixes slowly on sparse networks, and is here to reproduce the paper. `Gibbs` has the same posterior.
    """

    sweeps: int = 500
    chains: int = 1

    def __post_init__(self) -> None:
        require_count(self.sweeps, "sweeps")
        require_count(self.chains, "chains")

    def run(self, model: StaticModel, data: LinkData, seed: int) -> Pool:
        if type(model) is not MMSB:
            raise InputError("CollapsedGibbs works on MMSB only. Leave the method out to take the model's default.")
        work = cost_model.estimate_work(model, data)
        plan = _Plan("CollapsedGibbs", self.sweeps, self.chains, work, DRAW_MEGABYTES, allows_crossover=False)
        with prefer_cpu(cost_model.is_faster_on_cpu(model, work * self.sweeps * self.chains)):
            return _run_chains(plan, COLLAPSED_KERNEL, model, data, seed, is_sharded=False)


class _Plan(NamedTuple):
    method: str
    num_sweeps: int
    num_chains: int
    work: float  # of one sweep
    draw_megabytes: float
    allows_crossover: bool


def _run_chains(plan: _Plan, kernel: Kernel, model: StaticModel, data: LinkData, seed: int, is_sharded: bool) -> Pool:
    shape, group_axes, num_edges = Shape.of(model.groups, data.two_mode), group_axes_for(data), len(data.source)
    num_warmup, chunks = _split_into_chunks(plan.num_sweeps, plan.work)
    split, stage_length = Hiding.for_links(num_edges, seed), num_warmup // WARMUP_STAGES
    run_ids, partners = pair_chains(plan.num_chains)
    recombines = plan.allows_crossover and plan.num_chains >= 4 and stage_length >= MIN_STAGE_LENGTH
    recombines = recombines and can_recombine(shape)
    training_data = split.thin(data) if stage_length else None
    # Chains that recombine would find other groups on fewer edges, so more chains are added to validate.
    num_validation = 2 * (plan.num_chains // 4) if recombines and training_data is not None else 0
    require_groups_for(shape.width, data.num_nodes)
    noun = f"chains ({num_validation} of them to validate)" if num_validation else "chains"
    sizes = data.num_nodes, num_edges, data.directed
    cost_model.check_replica_memory(model, *sizes, plan.num_chains + num_validation, noun, is_sharded)
    num_stored = affordable_draws((data.num_nodes, shape.width), plan.num_chains, plan.draw_megabytes)
    build_chains = ShardedChains if is_sharded else Chains
    with progress_bar(plan.num_sweeps, plan.method, "sweep") as bar:
        initial_data = data if recombines else training_data or data
        chains = build_chains(kernel, model, initial_data, num_edges, plan.num_chains, (seed,), bar.update)
        warmup = chains.run_warmup(stage_length, partners if recombines else None) if stage_length else None
        if warmup is not None and recombines:
            chains.recombine(warmup, partners)
        if training_data is not None and recombines:
            validation_chains = build_chains(kernel, model, training_data, num_edges, num_validation, (seed, 0, 1))
            warmup = validation_chains.run_warmup(stage_length, np.arange(num_validation) ^ 1)
            del validation_chains
        elif training_data is not None:
            chains.set_data(data)
        if num_warmup:
            chains.advance(num_warmup - (WARMUP_STAGES - 1) * stage_length)
        members, statistics = collect(map(chains.advance, chunks), len(chunks), num_stored, group_axes, all_sites=True)
    run = Run(
        plan.method,
        MemberKind.CHAIN,
        "sweeps",
        plan.num_sweeps,
        steps_per_draw(len(chunks), num_stored),
        statistics=statistics,
        learned=summarize_hyperparameters(model, chains.states),
    )
    del chains
    scores = statistics["log_likelihood"][:, len(chunks) // 2 :].mean(axis=1)
    standing = Standing.by_fit(scores, num_edges, run_ids if recombines else None)
    pool = pool_members(run, members, standing, data.count_degrees(), group_axes)
    if training_data is None or warmup is None:
        return pool
    weights = Standing.by_fit(warmup.log_likelihood, num_edges).weights
    return replace(pool, rehearsal=Rehearsal(split, warmup.mean_factors, weights))


def _split_into_chunks(num_sweeps: int, work: float) -> tuple[int, Int[np.ndarray, "chunks"]]:
    """The length of the warm-up, and of each later chunk of sweeps, which gives a mean and a draw."""
    efficient_length = min(MIN_CHUNK_WORK / work, num_sweeps / MIN_CHUNKS)
    min_length = 4 if num_sweeps >= cost_model.MIN_SWEEPS else 1
    length, num_warmup = int(max(efficient_length, min_length, num_sweeps / MAX_CHUNKS)), num_sweeps // 3
    return num_warmup, np.diff(np.r_[num_warmup, np.arange(num_sweeps, num_warmup, -length)[::-1]])
