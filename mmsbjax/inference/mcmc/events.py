"""Steps 1 and 2 of an edge sweep: the latent Poisson events behind the links, and the roles of their endpoints."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData, MissingPairs
from mmsbjax.models.weights import log_count_odds
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import (
    LANE_COUNT,
    Index,
    cumulative_sum,
    dot,
    for_chunks,
    gather,
    get_chunk_size,
    get_loop_bound,
    pad_last_axes,
    round_up,
    scatter_add,
    search_sorted,
    slice_chunk,
    split_cpu_fusion,
    sum_rows,
)
from mmsbjax.numerics.crt import for_additional_tables
from mmsbjax.numerics.platform import targets_cpu
from mmsbjax.numerics.random import Key, PoissonPoints

CPU_BATCH_SIZE = 512  # events whose temporaries fit in cache
MIN_CPU_WIDTH = 32  # LLVM unrolls the pass over a narrower row into scalar code, which takes three times as long
MISSING_PAIR_BATCH_SIZE = 128  # a span of unobserved pairs has few events
SPAN_SIZE = 1 << 13  # pairs that share one cumulative sum, which float32 must resolve
EVENTS_PER_BLOCK_COPY, MAX_BLOCK_COPIES = 1 << 12, 256


class EventCounts(NamedTuple):
    """With two modes, a node's counts are as wide as the node type that has more groups."""

    sent: Int[Array, "nodes groups"]
    received: Int[Array, "nodes groups"]
    blocks: Int[Array, "groups groups"]
    on_edges: Int[Array, ""]  # the events on weighted edges


class RemoteShard(NamedTuple):
    """The shard of receivers that a device holds during one turn."""

    is_local: Bool[Array, ""]  # the receivers are the senders too
    bucket: Int[Array, "nodes"] | None


class _EventSampler:
    """Draws roles and counts them in one flat array, so that a batch is one scatter.

    Its rows are the senders, the receivers, and then some copies of the blocks. On an accelerator, all the events of a
    batch would otherwise contend for the few large blocks.
    """

    def __init__(self, factors: Factors, block_means: Float[Array, "groups groups"], data: LinkData) -> None:
        self.shape, self.num_nodes, self.directed = factors.shape, data.num_nodes, data.directed
        min_width = MIN_CPU_WIDTH if targets_cpu() else 0
        widths = [size if size <= LANE_COUNT else max(round_up(size, LANE_COUNT), min_width) for size in self.shape[:2]]
        self.senders, self.receivers = map(pad_last_axes, (factors.senders, factors.receivers), widths, strict=True)
        self.blocks, self.block_means = pad_last_axes(factors.blocks, *widths), block_means
        self.receiver_block_rates = dot(self.receivers, self.blocks.T)
        self.batch_size = get_batch_size(len(data.source), max(widths))
        self.num_copies = max(min(self.batch_size // EVENTS_PER_BLOCK_COPY, MAX_BLOCK_COPIES), 1)

    def init_counts(self) -> Int[Array, "cells"]:
        return jnp.zeros((2 * self.num_nodes + self.num_copies * self.shape.sending) * self.shape.width, jnp.int32)

    def unpack_counts(self, counts: Int[Array, "cells"], num_on_edges: Array) -> EventCounts:
        sent, received, blocks = jnp.split(counts.reshape(-1, self.shape.width), [self.num_nodes, 2 * self.num_nodes])
        blocks = blocks.reshape(self.num_copies, -1, self.shape.width).sum(axis=0, dtype=jnp.int32)
        return EventCounts(sent, received, blocks[:, : self.shape.receiving], num_on_edges)

    def get_span_shape(self, num_pairs: int) -> tuple[int, int]:
        """How many spans of pairs are taken at once, and their size."""
        span_size = min(SPAN_SIZE, num_pairs)
        max_spans = 1 if targets_cpu() else max(16 * self.batch_size // span_size, 1)
        return min(-(-num_pairs // span_size), max_spans), span_size

    def sample_sender_roles(self, key: Key, source: Array, target: Array) -> tuple[Array, Float[Array, "batch"]]:
        """Also returns the pairs' rates."""
        return random.sample_categorical(key, gather(self.senders, source) * gather(self.receiver_block_rates, target))

    def add_sampled_events(
        self, key: Key, counts: Array, source: Array, target: Array, is_valid: Array
    ) -> tuple[Int[Array, "cells"], Float[Array, "batch"]]:
        """Count an event on each valid pair, with roles from their conditional. Also returns the pairs' rates."""
        sender_key, receiver_key, direction_key = random.split_key(key, 3)
        sender_role, rates = self.sample_sender_roles(sender_key, source, target)
        weights = gather(self.blocks, sender_role) * gather(self.receivers, target)
        block = roles = sender_role, random.sample_categorical(receiver_key, weights)[0]
        if not self.directed:  # the event may run from target to source, which only the blocks' counts tell apart
            threshold = random.sample_uniform(direction_key, source.shape) * gather(self.blocks, *roles)
            is_reversed = lax.optimization_barrier(threshold > gather(self.block_means, *roles))
            block = jnp.where(is_reversed, roles[1], roles[0]), jnp.where(is_reversed, *roles)
        return self.add_events(counts, source, target, roles, block, is_valid), rates

    def add_events(
        self, counts: Array, source: Array, target: Array, roles: Any, block: Any, is_valid: Array
    ) -> Int[Array, "cells"]:
        copy = jnp.arange(len(source)) % self.num_copies if self.num_copies > 1 else 0
        rows = source, self.num_nodes + target, 2 * self.num_nodes + copy * self.shape.sending + block[0]
        cells = [row * self.shape.width + column for row, column in zip(rows, (*roles, block[1]), strict=True)]
        return scatter_add(counts, jnp.concatenate(cells), jnp.concatenate([is_valid.astype(jnp.int32)] * 3))


def get_batch_size(num_edges: int, num_groups: int) -> int:
    """An accelerator fuses the pass over the groups, and stores only the lanes of `sample_categorical`."""
    return get_chunk_size(CPU_BATCH_SIZE, num_edges, max(2 * LANE_COUNT, num_groups // 4))


def sample_event_counts(
    key: Key, factors: Factors, block_means: Float[Array, "groups groups"], dispersion: Array | None, data: LinkData
) -> tuple[EventCounts, Float[Array, ""]]:
    """Draw every event, on edges, self-pairs and unobserved pairs, and count them by node, role and block.

    `block_means` are the expected events of each ordered block; an undirected edge pools those of both directions.
    Also returns the log-likelihood of `factors`, in which the unobserved pairs' events may stand in for their rate.
    """
    sample = _sample_tile if data.shard_axis is None else _sample_shard
    counts, log_likelihood = sample(key, factors, block_means, dispersion, data)
    return counts, log_likelihood - block_means.sum()


def _sample_shard(
    key: Key, factors: Factors, block_means: Array, dispersion: Array | None, data: LinkData
) -> tuple[EventCounts, Array]:
    """A shard has some nodes and the edges that they send, in a tile for each shard of receivers.

    The receivers go round the ring of devices with their counts, so no device ever holds every node.
    """
    num_shards = len(data.source)

    def run_turn(turn: Array, carry: tuple[EventCounts, Array, Array, Any]) -> tuple[EventCounts, Array, Array, Any]:
        *totals, receivers, bucket = carry
        missing_pairs, num_edges = jax.tree.map(lambda tiles: tiles[turn], (data.missing_pairs, data.num_used_edges))
        tile = data.map_edges(lambda tiles: tiles[turn])
        tile = replace(tile, missing_pairs=missing_pairs, used_sizes=(data.num_used_nodes, num_edges))
        tile_key, tile_factors = random.fold_in(data.get_shard_key(key), turn), replace(factors, receivers=receivers)
        result = _sample_tile(tile_key, tile_factors, block_means, dispersion, tile, RemoteShard(turn == 0, bucket))
        counts, log_likelihood = jax.tree.map(jnp.add, tuple(totals), result)
        ring = [(shard, (shard - 1) % num_shards) for shard in range(num_shards)]
        received, receivers, bucket = lax.ppermute((counts.received, receivers, bucket), data.shard_axis, ring)
        return counts._replace(received=received), log_likelihood, receivers, bucket

    node_counts = jnp.zeros((data.num_nodes, factors.shape.width), jnp.int32)
    zeros = EventCounts(node_counts, node_counts, jnp.zeros(block_means.shape, jnp.int32), jnp.int32(0))
    initial = zeros, jnp.zeros(()), factors.receivers, data.buckets and data.buckets.bucket
    counts, log_likelihood, *_ = lax.fori_loop(0, num_shards, run_turn, initial)
    blocks, on_edges, log_likelihood = data.sum_over_shards((counts.blocks, counts.on_edges, log_likelihood))
    return counts._replace(blocks=blocks, on_edges=on_edges), log_likelihood


def _sample_tile(
    key: Key,
    factors: Factors,
    block_means: Array,
    dispersion: Array | None,
    data: LinkData,
    remote: RemoteShard | None = None,
) -> tuple[EventCounts, Array]:
    first_key, additional_key, missing_key = random.split_key(key, 3)
    sampler = _EventSampler(factors, block_means, data)
    counts, rates = _add_first_events(first_key, sampler, data)
    num_self_pairs = data.num_used_nodes * (not data.two_mode) * (remote is None or remote.is_local)
    if not data.two_mode:
        self_rates = sum_rows(sampler.senders * sampler.receiver_block_rates) / (2 - data.directed)
        rates = lax.dynamic_update_slice(rates, self_rates, [data.num_used_edges])
    counts, num_on_edges, log_likelihood = _add_additional_events(
        additional_key, sampler, counts, rates, num_self_pairs, dispersion, data
    )
    missing_rate: Any = 0
    if data.missing_pairs is not None and data.has_few_missing:
        counts, missing_rate = _add_missing_pair_events(missing_key, sampler, counts, data.missing_pairs)
    elif data.missing_pairs is not None or data.buckets is not None:
        counts, missing_rate = _add_replicate_events(missing_key, sampler, counts, factors, data, remote)
    return sampler.unpack_counts(counts, num_on_edges), log_likelihood + missing_rate


def _add_first_events(key: Key, sampler: _EventSampler, data: LinkData) -> tuple[Array, Float[Array, "pairs"]]:
    """Every edge has at least one event. Also returns the edges' rates, with room after them for the self-pairs'."""
    capacity, size = len(data.source), sampler.batch_size

    def add_batch(start: Index, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        is_valid, (source, target, fraction) = slice_chunk(
            start, size, data.num_used_edges, data.source, data.target, data.exposure_fraction
        )
        source, target = split_cpu_fusion((source, target))
        batch_key = random.fold_in(key, start)
        counts, rates = sampler.add_sampled_events(batch_key, carry[0], source, target, is_valid & (fraction > 0))
        return counts, lax.dynamic_update_slice(carry[1], rates * fraction, [jnp.minimum(start, capacity - size)])

    initial = sampler.init_counts(), jnp.zeros(capacity + data.num_nodes)
    return for_chunks(get_loop_bound(data.num_used_edges, capacity), size, add_batch, initial)


def _add_additional_events(
    key: Key,
    sampler: _EventSampler,
    counts: Array,
    rates: Float[Array, "pairs"],
    num_self_pairs: Any,
    dispersion: Array | None,
    data: LinkData,
) -> tuple[Array, Array, Array]:
    """The edges' events after the first, and all of the self-pairs'. Each span of pairs is one Poisson process.

    Also returns the number of events on weighted edges, and these pairs' terms of the log-likelihood.
    """
    num_edges, last_edge = data.num_used_edges, len(data.source) - 1
    num_spans, span_size = sampler.get_span_shape(len(rates))
    size, batch_size = num_spans * span_size, min(CPU_BATCH_SIZE, max(span_size // 4, LANE_COUNT))
    length = max(size, len(rates))
    columns = jax.tree.map(lambda column: pad_last_axes(column, length), (rates, data.edges.counts))

    def add_spans(start: Index, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        wait_key, point_key = random.split_key(random.fold_in(key, start))
        is_valid, (rates, edge_counts) = slice_chunk(start, size, num_edges + num_self_pairs, *columns)
        offset = jnp.minimum(start, length - size)
        index, rates = offset + jnp.arange(size), jnp.where(is_valid, rates, 0)
        is_edge = is_valid & (index < num_edges) & (gather(data.exposure_fraction, jnp.minimum(index, last_edge)) > 0)

        def add_batch(key: Key, points: PoissonPoints, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            pair, is_valid = offset + points.item.ravel(), points.is_valid.ravel()
            edge, node = jnp.minimum(pair, last_edge), jnp.clip(pair - num_edges, 0, data.num_nodes - 1)
            endpoints = [jnp.where(pair < num_edges, gather(column, edge), node) for column in data.edges[:2]]
            source, target = split_cpu_fusion(endpoints)
            counts, _ = sampler.add_sampled_events(key, carry[0], source, target, is_valid)
            return counts, carry[1] if dispersion is None else carry[1] + (is_valid & (pair < num_edges)).sum()

        if dispersion is None:
            # An edge's first event came at a truncated exponential time; the rest of its rate is still to run.
            probabilities = split_cpu_fusion(-jnp.expm1(-jnp.maximum(rates, 1e-30)))
            waits = -jnp.log1p(-random.sample_uniform(wait_key, (size,)) * probabilities)
            means = jnp.where(is_edge, jnp.maximum(rates - waits, 0), rates).reshape(num_spans, -1)
            totals = random.for_poisson_points(point_key, means, batch_size, add_batch, carry[:2])
            log_odds = rates + jnp.log(probabilities)
        else:
            concentration = jnp.where(is_edge, rates / dispersion, rates).reshape(num_spans, -1)
            num_customers, totals = (edge_counts * is_edge).reshape(num_spans, -1), (carry[0], carry[1] + is_edge.sum())
            totals = for_additional_tables(point_key, concentration, num_customers, batch_size, add_batch, totals)
            log_odds = log_count_odds(rates, edge_counts, dispersion)
        return *totals, carry[2] + jnp.where(is_edge, log_odds, rates).sum()

    num_pairs = get_loop_bound(num_edges + num_self_pairs, length)
    return for_chunks(num_pairs, size, add_spans, (counts, jnp.int32(0), jnp.zeros(())))


def _add_missing_pair_events(
    key: Key, sampler: _EventSampler, counts: Array, pairs: MissingPairs
) -> tuple[Array, Array]:
    """The events of each unobserved pair, from its own rate. Also returns the sum of those rates."""
    num_spans, span_size = sampler.get_span_shape(len(pairs.source))
    size, num_pairs = num_spans * span_size, pairs.row_starts[-1]
    columns = [pad_last_axes(column, max(size, len(column))) for column in pairs[:2]]

    def add_spans(start: Index, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        is_valid, endpoints = slice_chunk(start, size, num_pairs, *columns)
        source, target = split_cpu_fusion(endpoints)
        unused_key, point_key = random.split_key(random.fold_in(key, start))
        _, rates = sampler.sample_sender_roles(unused_key, source, target)
        rates = split_cpu_fusion(jnp.where(is_valid, rates / (2 - sampler.directed), 0))  # undirected pairs repeat

        def add_batch(key: Key, points: PoissonPoints, counts: Array) -> Array:
            senders, receivers = split_cpu_fusion([gather(column, points.item.ravel()) for column in (source, target)])
            return sampler.add_sampled_events(key, counts, senders, receivers, points.is_valid.ravel())[0]

        means, batch_size = rates.reshape(num_spans, -1), min(MISSING_PAIR_BATCH_SIZE, span_size)
        counts = random.for_poisson_points(point_key, means, batch_size, add_batch, carry[0])
        return counts, carry[1] + rates.sum()

    return for_chunks(get_loop_bound(num_pairs, len(columns[0])), size, add_spans, (counts, jnp.zeros(())))


def _add_replicate_events(
    key: Key, sampler: _EventSampler, counts: Array, factors: Factors, data: LinkData, remote: RemoteShard | None
) -> tuple[Array, Array]:
    """Simulate a whole replicate network, and keep the events that land on unobserved pairs. Returns their number."""
    block_means, num_rows, num_columns = sampler.block_means, *sampler.block_means.shape
    node_cdfs = cumulative_sum(jnp.concatenate([factors.senders, factors.receivers], axis=1).T)
    if remote is not None:  # a shard's columns sum to less than 1
        block_means *= jnp.outer(node_cdfs[:num_rows, -1], node_cdfs[num_rows:, -1])

    def add_batch(key: Key, points: PoissonPoints, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        roles = lax.div(points.item[0], num_columns), lax.rem(points.item[0], num_columns)
        rows = jnp.concatenate([roles[0], num_rows + roles[1]])
        source, target = random.sample_from_cdfs(key, node_cdfs, rows).reshape(2, -1)
        is_valid = points.is_valid[0] & _is_missing(data, source, target, remote)
        return sampler.add_events(carry[0], source, target, roles, roles, is_valid), carry[1] + is_valid.sum()

    means = block_means.reshape(1, -1)
    return random.for_poisson_points(key, means, sampler.batch_size, add_batch, (counts, jnp.int32(0)))


def _is_missing(
    data: LinkData, source: Int[Array, "batch"], target: Int[Array, "batch"], remote: RemoteShard | None
) -> Bool[Array, "batch"]:
    is_missing = jnp.zeros(source.shape, bool)
    if data.buckets is not None:
        bucket, hidden = data.buckets
        is_local, target_bucket = remote or (True, bucket)
        is_hidden = gather(hidden, gather(bucket, source), gather(target_bucket, target))
        is_missing |= is_hidden & ~((source == target) & is_local)
    if data.missing_pairs is not None:
        _, targets, row_starts = data.missing_pairs
        start = gather(row_starts, source)
        start, length = jnp.minimum(start, len(targets) - 1), gather(row_starts, source + 1) - start
        num_steps = 32 - lax.clz(length.max()) if targets_cpu() else data.num_nodes.bit_length()
        index = search_sorted(targets, target, start, length, num_steps)
        is_missing |= (length > 0) & (gather(targets, index) == target)
    return is_missing
