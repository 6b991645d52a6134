"""The driver of the filter's `init` and `step`: it lays an interval out for them, and labels their groups."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from mmsbjax.errors import InferenceError
from mmsbjax.inference.limits import require_groups_for
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel
from mmsbjax.inference.members import Member
from mmsbjax.inference.pooling import Pool, Standing, pool_members
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.inference.runtime import cost_model
from mmsbjax.inference.runtime.devices import fetch, prefer_cpu, put_on_devices
from mmsbjax.inference.smc.filtering import FilterKernel, ParticleFilterInfo, ParticleFilterState
from mmsbjax.inference.smc.forgetting import Discard
from mmsbjax.inference.smc.settings import assign_islands
from mmsbjax.inference.smc.stages import holds_only_linked_nodes
from mmsbjax.models.links import LinkData, get_edge_capacity, order_by_tile
from mmsbjax.models.shape import Shape
from mmsbjax.network.pairs import Nodes, Pairs, find, has_link, key_pairs
from mmsbjax.numerics.arrays import pad
from mmsbjax.numerics.random import derive_keys, to_numpy_rng
from mmsbjax.prediction.memory import Arrival
from mmsbjax.tracking.mailings import Mailings, thin_mailings
from mmsbjax.tracking.recovery import propose_restart
from mmsbjax.tracking.retained import RetainedEdges
from mmsbjax.tracking.slots import build_slot_data, move_to_slots
from mmsbjax.tracking.stream import ParticleSet, Settings, Stream

# New nodes are drawn from the prior, a poor start when they are nearly all there is. So when an interval has this many
# times the retained edges, and enough of them to cluster, the particles are initialized again from the data.
RESTART_GROWTH, MIN_RESTART_EDGES = 4, 100
# A few particles can afford enough padding to compile once for most streams.
MIN_NODE_CAPACITY, MAX_PADDED_PARTICLES = 4096, 32
TYPICAL_INTERVALS = 20  # over which an accelerator would repay its compilation


class StepResult(NamedTuple):
    particle_set: ParticleSet
    memberships: Float[np.ndarray, "nodes groups"]
    run_memberships: Float[np.ndarray, "islands nodes groups"]
    log_evidence: float
    ess: float
    num_discarded: float  # on average over the particles


def advance_particles(
    stream: Stream,
    model: StaticModel,
    settings: Settings,
    arrival: Arrival,
    declared_nodes: Nodes,
    get_log_scores: Callable[[], Float[np.ndarray, "particles"]],
) -> StepResult:
    """Absorb an interval's links. `get_log_scores` gives each particle's forecast score of them, if that is needed."""
    previous, kernel = stream.particle_set, settings.get_kernel(model)
    shape = Shape.of(model.groups, stream.observed.sides is not None)
    if previous is None:
        require_groups_for(shape.width, len(stream.nodes), "Use fewer groups, or start at a busier interval.")
    old_edges = RetainedEdges.empty(settings.particles) if previous is None else previous.retained
    pairs = key_pairs(arrival.links)
    mailings = _thin_mailings(stream, shape, settings, kernel.has_activities, old_edges, pairs)
    pairs, amounts = pairs[mailings.kept], arrival.amounts[mailings.kept]
    is_arrival = np.bincount(declared_nodes, minlength=len(stream.nodes)) + (settings.forgetting is None) > 0
    if holds_only_linked_nodes(kernel, settings.forgetting):
        is_arrival = has_link(pairs, len(stream.nodes))
    is_held = np.zeros_like(is_arrival)
    if previous is not None:
        is_held[previous.active] = previous.present.any(axis=0)
    slots = np.flatnonzero(is_held | is_arrival)
    order = order_by_tile(np.searchsorted(slots, pairs[:, 1]), len(slots))
    retained = old_edges.append(pairs[order], amounts[order] if stream.weighted else None)
    data, weight_unit = build_slot_data(stream, slots, retained)
    has_outgrown = len(pairs) > max(RESTART_GROWTH * len(old_edges.ages), MIN_RESTART_EDGES) and settings.sweeps
    is_continued = previous is not None and not previous.reinitialize and not has_outgrown
    log_scores = get_log_scores().astype(np.float32) if isinstance(settings.forgetting, Discard) else None
    work = cost_model.get_cost_model(model).estimate_work(len(slots), len(retained.ages))
    total_work = TYPICAL_INTERVALS * settings.particles * max(settings.sweeps, 1) * work
    with prefer_cpu(cost_model.is_faster_on_cpu(model, total_work)):
        data = replace(data, node_mask=is_arrival[slots])
        state, info = _run_step(stream, model, settings, slots, data, len(pairs), is_continued, log_scores)
    info, log_weights, held, log_scores = fetch((info, state.log_weights, state.masks, state.log_scores))
    if not np.isfinite(log_weights).all():
        raise InferenceError("a particle's weight is not finite")
    masks, present = held.edges[:, : len(retained.ages)], held.nodes[:, : len(slots)]
    retained, islands = retained.with_masks(masks, log_scores), assign_islands(settings.particles, settings.islands)
    means, samples = (factors.trimmed(len(slots), shape) for factors in (info.mean_factors, info.factors))
    members = [Member(means[index], samples[index : index + 1], held=mask) for index, mask in enumerate(present)]
    standing = Standing(log_weights, softmax(log_weights.astype(float)), islands)
    run, degrees = describe_run(len(stream.history) + 1, info.ess), retained.count_degrees(len(stream.nodes))[slots]
    pool = pool_members(run, members, standing, degrees, earlier=stream.memberships[slots] * is_held[slots, None])
    # As a silent node's edges are forgotten its estimate fades into noise, so it keeps its last informed one.
    is_informed = is_arrival[slots] if is_continued and kernel.has_activities else np.ones(len(slots), bool)
    particle_set = ParticleSet(
        particles=state.particles,
        log_weights=log_weights,
        islands=islands,
        retained=retained,
        active=slots,
        present=present,
        means=pool.means,
        samples=pool.kept_samples()[:, 0],
        exposures=info.exposure.astype(float),
        agreement=pool.agreement,
        sites=info.sites,
        weight_unit=weight_unit,
        device_state=state,
        buffer_positions=np.flatnonzero(masks.any(axis=0)),
    )
    num_discarded = info.num_discarded.mean() + (~mailings.kept).sum()
    memberships = _update_memberships(stream, pool, slots, is_informed, mailings)
    return StepResult(particle_set, *memberships, float(info.log_evidence), float(info.ess), float(num_discarded))


def describe_run(num_intervals: int, ess: float, learned: dict[str, Any] | None = None) -> Run:
    return Run("ParticleFilter", MemberKind.PARTICLE, "intervals", num_intervals, ess=float(ess), learned=learned or {})


def _run_step(
    stream: Stream,
    model: StaticModel,
    settings: Settings,
    slots: Nodes,
    data: LinkData,
    num_new: int,
    is_continued: bool,
    log_scores: Float[np.ndarray, "particles"] | None,
) -> tuple[ParticleFilterState, ParticleFilterInfo]:
    """`data` has the retained edges and then the `num_new` new ones. Its node mask marks the interval's arrivals.

    Capacities and keys follow from the present sizes and the interval's number alone, so a resumed filter is exact.
    """
    previous, costs, num_edges = stream.particle_set, cost_model.get_cost_model(model), len(data.source)
    cost_model.check_replica_memory(model, len(slots), num_edges, data.directed, settings.particles, "particles")
    node_capacity = costs.get_node_capacity(
        len(slots), MIN_NODE_CAPACITY if settings.particles <= MAX_PADDED_PARTICLES else 8
    )
    shape, edge_capacity = Shape.of(model.groups, data.two_mode), get_edge_capacity(num_edges, node_capacity)
    block_shape = cost_model.get_block_capacity(model, shape, costs.estimate_work(len(slots), num_edges))
    kernel = FilterKernel(model, settings, block_shape, edge_capacity)
    batch = put_on_devices(data.map_edges(lambda column: column[-num_new:]).pad(node_capacity, edge_capacity))
    keys = derive_keys(2, settings.seed, stream.memory.intervals, 0)
    step_key, restart_key = keys[0], keys[1]
    if previous is None:
        return kernel.init(step_key, batch)
    old_data = data.map_edges(lambda column: column[:-num_new])
    state = move_to_slots(kernel, previous, slots, node_capacity, old_data.edges.counts)
    if not is_continued:
        return kernel.init(step_key, batch, state, log_scores)
    restart = None
    if settings.islands > 1 and settings.sweeps:
        restart = propose_restart(
            restart_key, stream.memory.intervals, previous, find(previous.active, slots), old_data, shape
        )
    return kernel.step(step_key, state, batch, log_scores, restart)


def _update_memberships(
    stream: Stream, pool: Pool, slots: Nodes, is_informed: Bool[np.ndarray, "slots"], mailings: Mailings
) -> tuple[Float[np.ndarray, "nodes groups"], Float[np.ndarray, "islands nodes groups"]]:
    """Every node's memberships, by consensus and on each island, with the informed ones brought up to date."""
    memberships, run_memberships = stream.memberships.copy(), pad(stream.views, len(pool.views), np.nan)
    is_unplaced = np.isnan(stream.views[0, mailings.strangers, 0])
    for target, estimates in zip([memberships, *run_memberships], [pool.memberships, *pool.views], strict=True):
        rows = is_informed & estimates.any(axis=1)
        target[slots[rows]] = estimates[rows]
        target[mailings.strangers[is_unplaced]] = target[mailings.stand_ins[is_unplaced]]
    return memberships, run_memberships


def _thin_mailings(
    stream: Stream, shape: Shape, settings: Settings, has_activities: bool, retained: RetainedEdges, pairs: Pairs
) -> Mailings:
    """Thinning is a kind of forgetting, and is sound only where an activity can make up for it."""
    if settings.islands == 1 or settings.forgetting is None or not has_activities:
        return Mailings(np.ones(len(pairs), bool), pairs[:0, 0], pairs[:0, 0])
    rng = to_numpy_rng(derive_keys(1, settings.seed, stream.memory.intervals, 1)[0])
    return thin_mailings(
        rng, pairs, has_link(retained.pairs, len(stream.nodes)), int(retained.masks[0].sum()), shape.width
    )
