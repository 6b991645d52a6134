"""Node slots: the rows of a filter's state, one for each node that a particle holds, in the order of the nodes.

A stream's nodes come and go, so the state is gathered into new slots before each step, on the device.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from mmsbjax.inference.mcmc.base import BlockShape, Kernel
from mmsbjax.inference.runtime.replicas import call_in_place, map_in_place
from mmsbjax.inference.smc.edge_buffer import EdgeBuffer
from mmsbjax.inference.smc.filtering import FilterKernel, ParticleFilterState
from mmsbjax.inference.smc.forgetting import Discard
from mmsbjax.inference.smc.stages import ParticleMasks
from mmsbjax.models.links import Edges, LinkData
from mmsbjax.models.weights import Weights, in_units
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.pairs import Nodes, find, key_ends
from mmsbjax.numerics.arrays import pad, pad_last_axes
from mmsbjax.tracking.retained import RetainedEdges
from mmsbjax.tracking.stream import ParticleSet, Stream


def build_slot_data(stream: Stream, slots: Nodes, retained: RetainedEdges) -> tuple[LinkData, float | None]:
    """All of the `retained` edges between `slots`, without padding, and the unit of their weights if they have any."""
    observed, missing = stream.observed, None
    if len(stream.mask.sources):
        missing = np.stack([find(slots, node) for node in key_ends(observed.unobserved)], axis=1)
        missing = missing[(missing >= 0).all(axis=1)]
    slot_of_node = np.zeros(len(stream.nodes), np.int32)
    slot_of_node[slots] = np.arange(len(slots))
    data = LinkData.from_pairs(
        len(slots),
        slot_of_node[retained.pairs],
        directed=observed.directed,
        unobserved=missing,
        buckets=observed.buckets and HiddenBuckets(observed.buckets.bucket[slots], observed.buckets.hidden),
        sides=None if observed.sides is None else observed.sides[slots],
    )
    if retained.amounts is None:
        return data, None
    # The unit follows the edges that are held, since a first interval may mislead.
    counts, unit = in_units(retained.amounts, data.num_pairs * len(retained.ages) / (retained.ages == 0).sum())
    return data.with_weights(None if counts is None else Weights.of(counts)), unit


def move_to_slots(
    filter_kernel: FilterKernel,
    previous: ParticleSet,
    slots: Nodes,
    node_capacity: int,
    counts: Float[np.ndarray, "edges"] | None,
) -> ParticleFilterState:
    """The previous state in new slots. `counts` are the weights of its retained edges, in the new unit."""
    order = pad(find(previous.active, slots).astype(np.int32), node_capacity, -1)
    static = filter_kernel.kernel, filter_kernel.block_shape
    particles = map_in_place(reindex_particle, (previous.particles,), (order,), static)
    if (state := previous.device_state) is None:
        state = _build_buffer_state(filter_kernel, previous)
    new_slots = pad(find(slots, previous.active).clip(min=0).astype(np.int32), state.masks.nodes.shape[1])
    endpoints, node_masks = call_in_place(_reindex_edges, state.buffer.edges[:2], state.masks.nodes, order, new_slots)
    edges = state.buffer.edges._replace(source=endpoints[0], target=endpoints[1], counts=None)
    if counts is not None:
        padded = np.zeros(len(edges.source), np.float32)
        padded[slice(len(counts)) if previous.buffer_positions is None else previous.buffer_positions] = counts
        edges = edges._replace(counts=padded)
    buffer, masks = state.buffer._replace(edges=edges), state.masks._replace(nodes=node_masks)
    return state._replace(particles=particles, buffer=buffer, masks=masks)


def reindex_particle(kernel: Kernel, block_shape: BlockShape, state: Any, order: Int[Any, "slots"]) -> Any:
    return kernel.reindex(state, order, block_shape)


def _reindex_edges(endpoints: tuple, node_masks: Any, order: Any, new_slots: Any) -> tuple[tuple, Any]:
    return jax.tree.map(lambda slot: new_slots[slot], endpoints), node_masks[:, order.clip(min=0)] & (order >= 0)


def _build_buffer_state(filter_kernel: FilterKernel, saved: ParticleSet) -> ParticleFilterState:
    """For a filter that was loaded. It is padded here, or each size would compile a program."""
    retained, capacity, log_scores = saved.retained, filter_kernel.edge_capacity, None
    source, target = (pad(np.searchsorted(saved.active, node).astype(np.int32), capacity) for node in retained.pairs.T)
    buffer = EdgeBuffer(Edges(source, target), pad(retained.ages, capacity), np.int32(len(retained.ages)))
    if isinstance(filter_kernel.settings.forgetting, Discard):
        assert retained.log_scores is not None
        log_scores = pad_last_axes(retained.log_scores[:, ::-1].astype(np.float32), capacity, fill=np.nan)
    masks = ParticleMasks(pad_last_axes(retained.masks, capacity), saved.present)
    return ParticleFilterState(saved.particles, saved.log_weights.astype(np.float32), masks, buffer, log_scores)
