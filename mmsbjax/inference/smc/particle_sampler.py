"""The public `init` and `step` of the particle filter."""

import jax
import jax.numpy as jnp
from jax import Array

from mmsbjax.errors import InputError, require_count
from mmsbjax.inference.limits import require_groups_for
from mmsbjax.inference.mcmc.base import SamplingAlgorithm
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel, get_kernel, require_concrete
from mmsbjax.inference.runtime.cost_model import check_replica_memory
from mmsbjax.inference.smc.batches import EdgeBatch
from mmsbjax.inference.smc.filtering import FilterKernel, ParticleFilterInfo, ParticleFilterState
from mmsbjax.inference.smc.forgetting import Decay, Discard, bound_retained_edges
from mmsbjax.inference.smc.settings import DEFAULT_FORGETTING, FilterSettings
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.numerics import random


def particle_filter(
    model: StaticModel,
    num_particles: int = 4,
    *,
    num_islands: int | None = None,
    forgetting: Decay | Discard | None = DEFAULT_FORGETTING,
    num_sweeps: int | None = None,
    rejuvenation: int = 0,
    ess_threshold: float = 0.5,
    edge_capacity: int | None = None,
) -> SamplingAlgorithm:
    """The resample-move filter that `mx.ParticleFilter` runs, as a pair of functions.

    Args:
        model: A `DegreeCorrectedMMSB` or an `MMSB`. For `step`, the values of its priors may be traced.
        num_particles: How many, on all islands together.
        num_islands: As `islands` of `ParticleFilter`.
        forgetting: `Decay`, `Discard`, or `None` to keep everything.
        num_sweeps: Gibbs sweeps for each particle and interval. By default 20, or 5 for `MMSB`.
        rejuvenation: For `MMSB`, the random pairs redrawn for each link.
        ess_threshold: Resample when the effective sample size is below this fraction of an island's particles.
        edge_capacity: The length of the edge buffer. By default it suffices for the stream that was stacked.

    Returns:
        `init(rng_key, batch) -> state`, which fits the first interval from the host, and
            `step(rng_key, state, batch) -> (state, info)`, which works under `jit`, `vmap` and `scan`.
    """
    get_kernel(model, "mx.smc.particle_filter")
    require_count(num_particles, "num_particles")
    for name, count, minimum in ("num_islands", num_islands, 1), ("num_sweeps", num_sweeps, 0):
        require_count(minimum if count is None else count, name, minimum)
    others = {"forgetting": forgetting, "rejuvenation": rejuvenation, "ess_threshold": ess_threshold}
    settings = FilterSettings.from_arguments(model, num_particles, num_islands, num_sweeps, **others)

    def get_data(batch: EdgeBatch) -> tuple[LinkData, Shape]:
        if not isinstance(batch, EdgeBatch):
            raise InputError(f"batch must come from mx.smc.stack_snapshots, not be a {type(batch).__name__}.")
        return (data := batch.get_model_data(model)), Shape.of(model.groups, data.two_mode)

    def init(rng_key: Array, batch: EdgeBatch) -> ParticleFilterState:
        (data, shape), key = get_data(batch), random.from_jax_key(rng_key)
        require_concrete((key, model, batch))
        if not data.num_used_edges:
            raise InputError("The first batch has no links. Start at an interval that has some.")
        bound = bound_retained_edges(forgetting, settings.particles, len(data.source), data.weights is not None)
        capacity = int(min(bound, batch.num_stream_edges))
        if edge_capacity is not None:
            capacity = require_count(edge_capacity, "edge_capacity", len(data.source))
        require_groups_for(shape.width, data.num_nodes)
        check_replica_memory(model, data.num_nodes, capacity, data.directed, settings.particles, "particles")
        with jax.enable_x64(False):
            state, _ = FilterKernel(model, settings, shape[:2], max(capacity, 2)).init(key, data)
            return jax.tree.map(jnp.asarray, state)

    def step(
        rng_key: Array, state: ParticleFilterState, batch: EdgeBatch
    ) -> tuple[ParticleFilterState, ParticleFilterInfo]:
        data, shape = get_data(batch)
        if data.num_nodes != state.masks.nodes.shape[-1]:
            raise InputError("batch and state have different nodes. Stack all the snapshots in one call.")
        with jax.enable_x64(False):
            kernel = FilterKernel(model, settings, shape[:2], len(state.buffer.ages))
            return jax.tree.map(jnp.asarray, kernel.step(random.from_jax_key(rng_key), state, data))

    return SamplingAlgorithm(init, step)
