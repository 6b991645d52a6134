"""The one buffer of edges that all particles share, and each particle's view of it."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mmsbjax.inference.smc.forgetting import EdgeMasks
from mmsbjax.models.links import Edges, LinkData
from mmsbjax.models.weights import Weights
from mmsbjax.numerics.arrays import Index, find_nonzero, gather, sum_segments


class EdgeBuffer(NamedTuple):
    """Edges from the oldest to the newest, and then padding. An edge that no particle keeps goes at the next step.

    Attributes:
        edges: Their endpoints and, with weights, their counts.
        ages: The intervals with links that have come since each one's.
        num_edges: How many there are before the padding.
        event_estimates: With weights, the events that are likely behind each.
        pair_ids: For `MMSB`, a number that the edges of one pair share.
    """

    edges: Edges
    ages: Int[Any, "capacity"]
    num_edges: Int[Any, ""]
    event_estimates: Float[Any, "capacity"] | None = None
    pair_ids: Int[Any, "capacity"] | None = None


def build_empty_buffer(edges: Edges, capacity: int) -> EdgeBuffer:
    """With the columns that `edges` has."""
    zeros = jax.tree.map(lambda column: np.zeros(capacity, column.dtype), edges)
    return EdgeBuffer(zeros, np.zeros(capacity, np.int32), np.int32(0))


def append_edges(
    capacity: int, needs_distinct_pairs: bool, buffer: EdgeBuffer, edge_masks: EdgeMasks, batch: LinkData
) -> tuple[EdgeBuffer, EdgeMasks, Int[Array, ""]]:
    """Drop the edges that no particle keeps, and give every particle those of `batch`.

    Also returns how many edges did not fit in `capacity`; those are the oldest.
    """
    live, num_live = find_nonzero(edge_masks.any(axis=0), buffer.num_edges, len(buffer.ages))
    num_new, position = batch.num_used_edges, jnp.arange(capacity)
    num_overflow = jnp.maximum(num_live + num_new - capacity, 0)
    num_old, num_edges = num_live - num_overflow, num_live + num_new - num_overflow
    old = gather(live, (position + num_overflow).clip(max=len(live) - 1))
    new = (position - num_old).clip(0, len(batch.source) - 1)

    def merge_columns(old_column: Array, new_column: Array) -> Array:
        merged = jnp.where(position < num_old, gather(old_column, old), gather(new_column, new))
        return jnp.where(position < num_edges, merged, 0)

    edges = jax.tree.map(merge_columns, buffer.edges, batch.edges)
    ages = jnp.where(position < num_old, gather(buffer.ages, old) + (num_new > 0), 0)
    edge_masks = jnp.where(position < num_old, edge_masks.take(old, axis=1, mode="clip"), position < num_edges)
    events = None if edges.counts is None else Weights(edges.counts, batch.min_dispersion).estimate_event_counts()
    pair_ids = _number_pairs(edges, batch.num_nodes) if needs_distinct_pairs else None
    return EdgeBuffer(edges, ages, num_edges, events, pair_ids), edge_masks, num_overflow


def select_edges(buffer: EdgeBuffer, edge_mask: Bool[Array, "capacity"]) -> EdgeBuffer:
    """One particle's edges, moved to the front so that its sweeps pass over no others. With `pair_ids`, one a pair."""
    capacity = len(buffer.ages)
    if buffer.pair_ids is not None:
        position = jnp.arange(capacity)
        first = jnp.full(capacity, capacity).at[buffer.pair_ids].min(jnp.where(edge_mask, position, capacity))
        edge_mask = gather(first, buffer.pair_ids) == position
    index, num_edges = find_nonzero(edge_mask, buffer.num_edges, capacity)
    return jax.tree.map(lambda column: gather(column, index), buffer._replace(num_edges=None))._replace(
        num_edges=num_edges
    )


def build_link_data(buffer: EdgeBuffer, num_edges: Index, node_mask: Bool[Array, "nodes"], batch: LinkData) -> LinkData:
    """The first `num_edges` as a kernel's data. All else, such as the unobserved pairs, is as in `batch`."""
    capacity = len(buffer.ages)
    fraction = is_valid = (jnp.arange(capacity) < num_edges).astype(jnp.float32)
    if buffer.pair_ids is None:  # distinct pairs are the union of the intervals, and so one interval
        interval = buffer.ages.clip(max=capacity - 1)
        sizes = is_valid if buffer.event_estimates is None else is_valid * buffer.event_estimates
        interval_sizes = sum_segments(sizes, interval, num_edges, capacity)
        fraction = is_valid * gather(interval_sizes, interval) / jnp.maximum(interval_sizes.sum(), 1e-30)
    return replace(
        batch,
        edges=buffer.edges,
        exposure_fraction=fraction,
        exposure=jnp.maximum(num_edges, 1).astype(jnp.float32),
        node_mask=node_mask,
        used_sizes=(batch.num_used_nodes, num_edges),
    )


def find_linked_nodes(buffer: EdgeBuffer, edge_mask: Bool[Array, "capacity"], num_nodes: int) -> Bool[Array, "nodes"]:
    counts = edge_mask.astype(jnp.int32)
    sent, received = (sum_segments(counts, node, buffer.num_edges, num_nodes) for node in buffer.edges[:2])
    return sent + received > 0


def _number_pairs(edges: Edges, num_nodes: int) -> Int[Array, "capacity"]:
    keys, order = lax.sort_key_val(edges.source * num_nodes + edges.target, jnp.arange(len(edges.source)))
    return jnp.zeros_like(order).at[order].set(jnp.cumsum(jnp.diff(keys, prepend=keys[:1]) > 0, dtype=order.dtype))
