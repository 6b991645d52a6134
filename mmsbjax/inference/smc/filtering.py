"""The particle filter's `init` and `step`, for either static model.

Called directly, a step runs its stages on every core or device. Under `jit`, `vmap` or `scan` it is one pure program.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from mmsbjax.inference.initialization import InitializationGraph, initialize_spectrally
from mmsbjax.inference.mcmc.base import BlockShape, Kernel
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel
from mmsbjax.inference.runtime.compilation import call_compiled
from mmsbjax.inference.runtime.cost_model import estimate_work
from mmsbjax.inference.runtime.devices import fetch
from mmsbjax.inference.runtime.replicas import map_replicas, select_replicas, stack_replicas
from mmsbjax.inference.smc import stages
from mmsbjax.inference.smc.edge_buffer import EdgeBuffer, append_edges, build_empty_buffer, find_linked_nodes
from mmsbjax.inference.smc.forgetting import Decay, Discard, LogScores
from mmsbjax.inference.smc.settings import FilterSettings, assign_islands, get_uniform_log_weights
from mmsbjax.inference.smc.stages import ParticleMasks
from mmsbjax.models.base import InitialValues
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import pad
from mmsbjax.numerics.random import Key
from mmsbjax.threads import limit_blas_threads, map_on_threads

MIN_CLUSTERINGS = 8  # the particles of an island share clusterings beyond these; islands never do


class ParticleFilterState(NamedTuple):
    """Everything that the filter carries from one interval to the next.

    Attributes:
        particles: The kernel's states, as in `mx.mcmc`, stacked on a leading axis.
        log_weights: Their exponentials sum to 1, and to the same on each island.
        masks: `masks.edges` and `masks.nodes` mark what each particle holds. Its other rows mean nothing.
        buffer: The edges that any particle holds.
        log_scores: With `Discard`, each particle's log score of each interval, by age.
    """

    particles: Any
    log_weights: Float[Any, "particles"]
    masks: ParticleMasks
    buffer: EdgeBuffer
    log_scores: LogScores | None


class ParticleFilterInfo(NamedTuple):
    """What one step reports.

    Attributes:
        ess: The effective number of particles, before resampling.
        log_evidence: The log of the factor by which the interval changed the marginal likelihood.
        ancestors: The particle that each one descends from.
        num_discarded: The edges that each particle forgot.
        num_overflow: The edges that did not fit in `edge_capacity`. If there are any, the log weights are NaN.
        factors: Each particle's parameters, as from `mx.mcmc.compute_factors`.
        mean_factors: Their means over the last half of the sweeps.
        exposure: The number of edges that the factors' rates add up to, about.
        sites: With weights, each particle's `burstiness`.
    """

    ess: Float[Any, ""]
    log_evidence: Float[Any, ""]
    ancestors: Int[Any, "particles"]
    num_discarded: Int[Any, "particles"]
    num_overflow: Int[Any, ""]
    factors: Factors
    mean_factors: Factors
    exposure: Float[Any, "particles"]
    sites: dict[str, Float[Any, "particles"]]


class Restart(NamedTuple):
    """New initial values for all the particles of one island."""

    island: int
    initial_values: InitialValues


@dataclass(frozen=True)
class FilterKernel:
    """`init` and `step` for one model. Its states' blocks have `block_shape`, and their buffers `edge_capacity`."""

    model: StaticModel
    settings: FilterSettings
    block_shape: BlockShape
    edge_capacity: int

    @property
    def kernel(self) -> Kernel:
        return self.settings.get_kernel(self.model)

    @limit_blas_threads()
    def init(
        self, key: Key, batch: LinkData, previous: ParticleFilterState | None = None, log_scores: Any = None
    ) -> tuple[ParticleFilterState, ParticleFilterInfo]:
        """A batch fit for each particle: to `batch`, and to what the first particle of a `previous` state holds."""
        cluster_key, move_key = random.split_key(key)
        num_particles, num_islands = self.settings.particles, self.settings.islands
        previous = previous or self._build_empty_state(batch)
        buffer, masks, batch, num_overflow = self._append_batch(previous, batch)
        edge_mask, node_mask = fetch((masks.edges[0], masks.nodes[0] | batch.node_mask))
        data = get_host_data(fetch(buffer), edge_mask, node_mask, fetch(batch))
        # Each island has clusterings of its own, which its particles take in turn.
        islands, per_island = assign_islands(num_particles, num_islands), max(MIN_CLUSTERINGS // num_islands, 1)
        turns = (np.arange(num_particles) - np.searchsorted(islands, islands)) % per_island
        distinct, clustering = np.unique(islands * per_island + turns, return_inverse=True)
        graph = InitializationGraph.from_data(data, Shape.of(self.model.groups, batch.two_mode))
        initial_values = initialize_spectrally(random.split_key(cluster_key, len(distinct)), graph)
        states = stack_replicas(map_on_threads(lambda values: self._build_particle(values, batch), initial_values))
        masks = ParticleMasks(*(np.tile(mask, (num_particles, 1)) for mask in (edge_mask, node_mask)))
        newest_scores = np.full(num_particles, np.nan, np.float32) if log_scores is None else log_scores
        scores = self._push_scores(previous, newest_scores, batch)
        log_weights = get_uniform_log_weights(num_particles, num_islands)
        state = ParticleFilterState(select_replicas(states, clustering), log_weights, masks, buffer, scores)
        num_sweeps = self.settings.get_initial_sweeps(self.kernel, estimate_work(self.model, data))
        state, estimates = self._rejuvenate(move_key, state, jax.tree.map(np.zeros_like, masks), batch, num_sweeps, 0)
        ancestors, num_discarded = np.arange(num_particles), np.zeros(num_particles, np.int32)
        ess, log_evidence = np.float32(num_particles), np.float32(np.nan)
        return state, ParticleFilterInfo(ess, log_evidence, ancestors, num_discarded, num_overflow, *estimates)

    def step(
        self,
        key: Key,
        state: ParticleFilterState,
        batch: LinkData,
        log_scores: Any = None,
        restart: Restart | None = None,
    ) -> tuple[ParticleFilterState, ParticleFilterInfo]:
        """One resample-move step. `log_scores` replace the particles' own scores of `batch`, for `Discard`."""
        extend_key, resample_key, forget_key, move_key = random.split_key(key, 4)
        settings = self.settings
        buffer, masks, batch, num_overflow = self._append_batch(state, batch)
        stacked = self._split_among_particles(extend_key), state.particles, masks
        static = self.kernel, isinstance(settings.forgetting, Discard) and log_scores is None
        particles, log_increments, own_scores = map_replicas(
            stages.extend_particle, stacked, (self._build_priors(), buffer, batch), static
        )
        scores = self._push_scores(state, own_scores if log_scores is None else log_scores, batch)
        arguments = resample_key, state.log_weights, log_increments, num_overflow, np.float32(settings.ess_threshold)
        selection, seen, kept, scores, num_discarded = call_compiled(
            _select_and_forget,
            *arguments,
            *(forget_key, masks, scores, buffer, batch),
            static=(settings.islands, settings.forgetting),
        )
        if settings.islands < settings.particles:
            particles = call_compiled(select_replicas, particles, selection.ancestors)
        state = ParticleFilterState(particles, selection.log_weights, kept, buffer, scores)
        if restart is not None:
            is_restarted = assign_islands(settings.particles, settings.islands) == restart.island
            log_weights = get_uniform_log_weights(settings.particles, settings.islands)
            replacement = self._build_particle(restart.initial_values, batch), log_weights
            state, seen = call_compiled(_restart_particles, state, seen, is_restarted, *replacement)
        state, estimates = self._rejuvenate(move_key, state, seen, batch, settings.sweeps, settings.rejuvenation)
        _, ess, log_evidence, ancestors = selection
        return state, ParticleFilterInfo(ess, log_evidence, ancestors, num_discarded, num_overflow, *estimates)

    def _build_priors(self) -> Any:
        return self.kernel.build_priors(self.model, self.block_shape)

    def _build_particle(self, initial_values: InitialValues, batch: LinkData) -> Any:
        order = pad(np.arange(initial_values.data.num_nodes), batch.num_nodes, -1)
        return self.kernel.reindex(self.kernel.init(self.model, initial_values), order, self.block_shape)

    def _build_empty_state(self, batch: LinkData) -> ParticleFilterState:
        edge_shape, node_shape = ((self.settings.particles, size) for size in (self.edge_capacity, batch.num_nodes))
        masks = ParticleMasks(np.zeros(edge_shape, bool), np.zeros(node_shape, bool))
        log_scores = np.full(edge_shape, np.nan, np.float32) if isinstance(self.settings.forgetting, Discard) else None
        return ParticleFilterState(None, None, masks, build_empty_buffer(batch.edges, self.edge_capacity), log_scores)

    def _split_among_particles(self, key: Key) -> Key:
        return call_compiled(random.fold_in, key, np.arange(self.settings.particles))

    def _append_batch(
        self, state: ParticleFilterState, batch: LinkData
    ) -> tuple[EdgeBuffer, ParticleMasks, LinkData, Array]:
        is_linked_only = stages.holds_only_linked_nodes(self.kernel, self.settings.forgetting)
        static = self.edge_capacity, self.kernel.update_roles is not None, is_linked_only
        buffer, edge_masks, arrivals, num_overflow = call_compiled(
            _append_batch, state.buffer[:3], state.masks.edges, batch, static=static
        )
        return buffer, state.masks._replace(edges=edge_masks), replace(batch, node_mask=arrivals), num_overflow

    def _push_scores(self, state: ParticleFilterState, newest: Any, batch: LinkData) -> LogScores | None:
        if state.log_scores is None:
            return None
        return call_compiled(stages.push_log_scores, state.log_scores, newest, batch, static=(self.edge_capacity,))

    def _rejuvenate(
        self,
        key: Key,
        state: ParticleFilterState,
        seen: ParticleMasks,
        batch: LinkData,
        num_sweeps: int,
        pairs_per_edge: int,
    ) -> tuple[ParticleFilterState, tuple[Factors, Factors, Array, dict[str, Array]]]:
        """Also returns the last four fields of `ParticleFilterInfo`."""
        stacked = self._split_among_particles(key), state.particles, seen, state.masks
        moves = np.int32(num_sweeps), np.float32(pairs_per_edge) if self.settings.rejuvenation else None
        shared = self._build_priors(), state.buffer, batch, *moves
        result, exposure = map_replicas(stages.rejuvenate_particle, stacked, shared, (self.kernel,))
        return state._replace(particles=result.state), (result.factors, result.mean_factors, exposure, result.sites)


def get_host_data(
    buffer: EdgeBuffer, edge_mask: Bool[np.ndarray, "capacity"], node_mask: Bool[np.ndarray, "nodes"], batch: LinkData
) -> LinkData:
    """A particle's edges without padding, for clustering. All the arguments are on the host."""
    index = np.flatnonzero(edge_mask)
    if buffer.pair_ids is not None:
        index = index[np.unique(buffer.pair_ids[index], return_index=True)[1]]
    data = replace(
        batch, edges=buffer.edges, exposure_fraction=np.ones(len(edge_mask), np.float32), node_mask=node_mask
    )
    data = data.map_edges(lambda column: column[index]).map_nodes(lambda column: column[: batch.num_used_nodes])
    return replace(data, exposure=np.float32(max(len(index), 1)), missing_pairs=None, used_sizes=None)


def _append_batch(
    capacity: int, needs_distinct_pairs: bool, is_linked_only: bool, columns: tuple, edge_masks: Array, batch: LinkData
) -> tuple[EdgeBuffer, Array, Bool[Array, "nodes"], Array]:
    """Also returns the nodes that the batch brings."""
    buffer, edge_masks, num_overflow = append_edges(
        capacity, needs_distinct_pairs, EdgeBuffer(*columns), edge_masks, batch
    )
    new = EdgeBuffer(batch.edges, None, batch.num_used_edges)
    arrivals = find_linked_nodes(new, batch.edge_mask, batch.num_nodes) if is_linked_only else batch.node_mask
    return buffer, edge_masks, arrivals, num_overflow


def _select_and_forget(
    num_islands: int,
    forgetting: Decay | Discard | None,
    resample_key: Key,
    log_weights: Array,
    log_increments: Array,
    num_overflow: Array,
    ess_threshold: Array,
    forget_key: Key,
    masks: ParticleMasks,
    log_scores: LogScores | None,
    buffer: EdgeBuffer,
    batch: LinkData,
) -> tuple[stages.Selection, ParticleMasks, ParticleMasks, LogScores | None, Array]:
    """The selection; its masks before and after forgetting; its scores; and how many edges each particle forgot."""
    log_increments = jnp.where(num_overflow > 0, jnp.nan, log_increments)
    selection = stages.resample_particles(num_islands, resample_key, log_weights, log_increments, ess_threshold)
    seen = masks._replace(nodes=masks.nodes | batch.node_mask)
    if num_islands < len(log_weights):
        seen, log_scores = select_replicas((seen, log_scores), selection.ancestors)
    kept = stages.forget_edges(forgetting, forget_key, seen, log_scores, buffer, batch)
    return selection, seen, kept, log_scores, (seen.edges & ~kept.edges).sum(axis=1)


def _restart_particles(
    state: ParticleFilterState,
    seen: ParticleMasks,
    is_restarted: Bool[Array, "particles"],
    particle: Any,
    log_weights: Array,
) -> tuple[ParticleFilterState, ParticleMasks]:
    """A restarted particle has seen no data."""

    def select(new: Any, old: Array) -> Array:
        return jnp.where(is_restarted.reshape(-1, *[1] * (old.ndim - 1)), new, old)

    particles, log_weights = jax.tree.map(select, (particle, log_weights), (state.particles, state.log_weights))
    seen = jax.tree.map(lambda mask: select(False, mask), seen)
    return state._replace(particles=particles, log_weights=log_weights), seen
