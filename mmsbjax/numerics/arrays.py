"""Padding and chunking, so that one compiled program serves many sizes and its temporaries stay in cache."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Shaped

from mmsbjax.numerics.platform import targets_cpu

LANE_COUNT = 8  # float32 values in a CPU's vector register, and in a GPU's memory sector
MAX_UNROLLED_COLUMNS = 128
ACCELERATOR_CHUNK_ENTRIES = 1 << 29
MAX_SEQUENTIAL_LENGTH, SCAN_BLOCK_SIZE = 1 << 14, 32
SCATTER_CHUNK_SIZE = 4096
TINY = 1e-37  # just above the least normal float32

type Index = Int[Array, ""] | int


def get_chunk_size(cpu_size: int, num_items: int, item_width: int = LANE_COUNT) -> int:
    """`cpu_size` items, or on an accelerator as many as bound the temporaries, which have `item_width` columns."""
    return min(num_items, cpu_size if targets_cpu() else ACCELERATOR_CHUNK_ENTRIES // max(item_width, LANE_COUNT))


def get_loop_bound(num_items: Index, capacity: int) -> Index:
    """A run-time trip count saves a CPU the padding, but makes an accelerator wait for the host at each iteration."""
    return num_items if targets_cpu() else capacity


def get_capacity(size: int, min_capacity: int, coarse_below: int) -> int:
    """The padded length for `size` items: `min_capacity` times a power of 4, or in finer steps above `coarse_below`."""
    capacity = min_capacity
    while capacity < min(size, coarse_below):
        capacity *= 4
    return capacity if size <= capacity else round_up(size, 1 << (size.bit_length() - 3))


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def pad(values: Shaped[np.ndarray, "items ..."], length: int, fill: float = 0) -> Shaped[np.ndarray, "length ..."]:
    padded = np.full((length, *values.shape[1:]), fill, values.dtype)
    padded[: len(values)] = values
    return padded


def pad_last_axes[Values: (np.ndarray, Array)](values: Values, *lengths: int, fill: float = 0) -> Values:
    """Pad the last `len(lengths)` axes to those lengths."""
    shape = (*values.shape[: -len(lengths)], *lengths)
    if shape == values.shape:
        return values
    widths = [(0, length - size) for length, size in zip(shape, values.shape, strict=True)]
    return get_namespace(values).pad(values, widths, constant_values=fill)


def get_namespace(*arrays: object) -> Any:
    """`jax.numpy` if any of `arrays` is JAX's or traced, else `numpy`."""
    return jnp if any(isinstance(array, Array) for array in arrays) else np


def is_traced(tree: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def gather(values: Any, *index: Int[Array, "..."]) -> Array:
    """`values[index]` for indices known to be in range, which spares the checks."""
    return jnp.asarray(values).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def scatter_add(values: Array, index: Int[Array, "..."], amount: Array) -> Array:
    return values.at[index].add(amount.astype(values.dtype), mode="promise_in_bounds", wrap_negative_indices=False)


def dot(left: Any, right: Any) -> Array:
    """A matrix product in full float32, which a GPU does not give by default."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def split_cpu_fusion[Values](values: Values) -> Values:
    """Write `values` to memory on a CPU, where several short vectorized loops outrun one long dependency chain."""
    return lax.optimization_barrier(values) if targets_cpu() else values


def sum_rows(values: Float[Array, "rows groups"]) -> Float[Array, "rows"]:
    """On a CPU a product is three times as fast as the sum of a short row."""
    return dot(values, jnp.ones(values.shape[1], values.dtype)) if targets_cpu() else values.sum(axis=1)


def sum_unrolled(values: Float[Array, "rows groups"]) -> Float[Array, "rows"]:
    """Row sums that fuse with whatever computes `values`, if the rows are short."""
    return values.sum(axis=1) if values.shape[1] > MAX_UNROLLED_COLUMNS else reduce(lax.add, get_columns(values))


def get_columns(values: Float[Array, "rows groups"]) -> list[Float[Array, "rows"]]:
    return [lax.index_in_dim(values, column, 1, keepdims=False) for column in range(values.shape[1])]


def cumulative_sum(values: Shaped[Array, "*rows items"]) -> Shaped[Array, "*rows items"]:
    """Along the last axis. On a CPU a loop, or a triangular product, is four times as fast as `jnp.cumsum`."""
    *row_shape, length = values.shape
    if not targets_cpu():
        return jnp.cumsum(values, axis=-1)
    if values.size == length <= MAX_SEQUENTIAL_LENGTH or values.dtype != jnp.float32:
        zeros = jnp.zeros(row_shape, values.dtype)
        return jnp.moveaxis(lax.scan(lambda total, x: (total + x,) * 2, zeros, jnp.moveaxis(values, -1, 0))[1], 0, -1)
    if length <= 4 * SCAN_BLOCK_SIZE:
        return dot(values, np.triu(np.ones((length, length), np.float32)))
    blocks = pad_last_axes(values, round_up(length, SCAN_BLOCK_SIZE)).reshape(*row_shape, -1, SCAN_BLOCK_SIZE)
    sums = cumulative_sum(blocks)
    offsets = cumulative_sum(sums[..., -1]) - sums[..., -1]
    return (sums + offsets[..., None]).reshape(*row_shape, -1)[..., :length]


def search_sorted(
    values: Shaped[Array, "items"], queries: Array, start: Int[Array, "..."] | int, length: Any, num_steps: Index
) -> Int[Array, "..."]:
    """For each query, the first of the `length` indices from `start` whose value is at least it, or else the last.

    `2**num_steps` must be at least `length`.
    """

    def halve(_: Array, interval: tuple[Array, Array]) -> tuple[Array, Array]:
        low, length = interval
        half = length >> 1
        # A product, since a select would compile to a branch that is mispredicted half the time.
        return low + half * (gather(values, low + jnp.maximum(half - 1, 0)) < queries), length - half

    interval = jnp.broadcast_to(jnp.int32(start), queries.shape), jnp.int32(length)
    return lax.fori_loop(0, num_steps, halve, interval, unroll=None if targets_cpu() else True)[0]


def for_chunks[Carry](num_items: Index, size: Index, body: Callable[[Any, Carry], Carry], carry: Carry) -> Carry:
    """Run `body(start, carry)` over `num_items` items, `size` at a time."""
    if isinstance(num_items, int) and isinstance(size, int) and 0 < num_items <= size:
        return body(0, carry)
    return lax.fori_loop(0, (num_items + size - 1) // size, lambda chunk, carry: body(chunk * size, carry), carry)


def slice_chunk(start: Index, size: int, stop: Any, *columns: Any) -> tuple[Bool[Array, "size"], list[Any]]:
    """`size` entries of each column, or pytree of columns, and a mask of those from `start` up to `stop`.

    A chunk that would pass the end moves back, as `lax.dynamic_update_slice` does, and the overlap is masked.
    """
    offset = jnp.minimum(start, len(jax.tree.leaves(columns)[0]) - size)
    index = offset + jnp.arange(size)
    entries = jax.tree.map(lambda column: lax.dynamic_slice_in_dim(column, offset, size), list(columns))
    return (start <= index) & (index < stop), entries


def sum_segments(values: Array, segment: Int[Array, "items"], num_items: Index, num_segments: int) -> Array:
    """The sum by `segment` of the first `num_items` of `values`."""
    size = get_chunk_size(SCATTER_CHUNK_SIZE, len(values))

    def add_chunk(start: Index, sums: Array) -> Array:
        is_valid, (chunk_values, chunk_segment) = slice_chunk(start, size, num_items, values, segment)
        return scatter_add(sums, chunk_segment, jnp.where(is_valid, chunk_values, 0))

    return for_chunks(get_loop_bound(num_items, len(values)), size, add_chunk, jnp.zeros(num_segments, values.dtype))


def find_nonzero(mask: Bool[Array, "items"], num_items: Index, length: int) -> tuple[Int[Array, "length"], Array]:
    """The indices at which the first `num_items` of `mask` are true, in order and padded with 0, and their number."""
    size = get_chunk_size(SCATTER_CHUNK_SIZE, len(mask))

    def add_chunk(start: Index, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        is_valid, (is_set, index) = slice_chunk(start, size, num_items, mask, jnp.arange(len(mask)))
        stops = carry[1] + cumulative_sum((is_valid & is_set).astype(jnp.int32))
        return carry[0].at[jnp.where(is_valid & is_set, stops - 1, length)].set(index, mode="drop"), stops[-1]

    empty = jnp.zeros(length, jnp.int32), jnp.int32(0)
    return for_chunks(get_loop_bound(num_items, len(mask)), size, add_chunk, empty)


def sum_columns(table: Float[np.ndarray, "*rows columns"], into: Int[np.ndarray, "columns"]) -> np.ndarray:
    """Column c is added to column `into[c]` of the result."""
    return table @ np.eye(into.max() + 1, dtype=table.dtype)[into]
