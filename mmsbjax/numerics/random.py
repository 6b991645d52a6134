"""Random draws that compile and run quickly.

On a CPU, JAX lowers every Threefry call to a loop of its own, and a sweep makes dozens. Here a draw is a keyed hash of
its index, which fuses into the arithmetic that uses it. A key is either split or drawn from, never both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, UInt32

from mmsbjax.numerics.arrays import (
    LANE_COUNT,
    cumulative_sum,
    gather,
    get_columns,
    pad_last_axes,
    round_up,
    search_sorted,
    split_cpu_fusion,
)

LOG_FLOOR = -60.0  # lower, and products of two draws underflow in float32
GAMMA_ATTEMPTS = 6  # all fail with probability under 0.049**6 = 1.4e-8, which is below a uniform draw's resolution
MAX_VECTORS = 16
SINE_COEFFICIENTS = [(-1) ** n / math.factorial(2 * n + 1) for n in range(5, -1, -1)]  # within 6e-8 up to pi / 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Key:
    """`stream` is a compile-time constant that is mixed into `words`, so splitting a key adds nothing to a program."""

    words: UInt32[Any, "*batch 2"]
    stream: int = field(default=0, metadata={"static": True})

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.words[index], self.stream)


def derive_keys(count: int, seed: int, *path: int) -> Key:
    """`count` independent keys for the position `path` in a run. They depend on nothing else, so a run can resume."""
    return Key(np.random.SeedSequence(seed, spawn_key=path).generate_state(2 * count).reshape(count, 2))


def from_jax_key(rng_key: Array) -> Key:
    return Key(jax.random.bits(rng_key, (2,), jnp.uint32))


def to_jax_key(key: Key) -> Array:
    """For NumPyro, BlackJAX and `jax.random`."""
    return jax.random.wrap_key_data(fold_in(key, 0).words, impl="threefry2x32")


def to_numpy_rng(key: Key) -> np.random.Generator:
    """For work on the host. `key` must not be traced."""
    return np.random.default_rng([*np.asarray(key.words).tolist(), key.stream])


def split_key(key: Key, count: int = 2) -> list[Key]:
    streams = np.random.SeedSequence(key.stream).generate_state(count, np.uint64)
    return [Key(key.words, int(stream)) for stream in streams]


def fold_in(key: Key, index: Int[Any, "*batch"] | int) -> Key:
    """A key for each `index`, which may be traced."""
    inner, outer = _hash_index(key, jnp.asarray(index, jnp.uint32))
    # Without the barrier XLA copies a key's whole ancestry into each use, and compilation blows up.
    return Key(lax.optimization_barrier(jnp.stack([_mix_bits(inner + outer), outer], axis=-1)))


def _mix_bits(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """A bijection with full avalanche. The multipliers are public-domain results of Wellons's hash prospector."""
    for shift, multiplier in (16, 0x21F0AAAD), (15, 0x735A2D97):
        bits = lax.mul(lax.bitwise_xor(bits, lax.shift_right_logical(bits, np.uint32(shift))), np.uint32(multiplier))
    return lax.bitwise_xor(bits, lax.shift_right_logical(bits, np.uint32(15)))


def _hash_index(key: Key, index: UInt32[Array, "*shape"]) -> tuple[UInt32[Array, "*shape"], UInt32[Array, "*shape"]]:
    return _hash_words(key.words, np.uint32(key.stream >> 32), np.uint32(key.stream & 0xFFFFFFFF), index)


@jax.jit(inline=True)  # traced once for each shape
def _hash_words(words: Array, stream_high: Array, stream_low: Array, index: Array) -> tuple[Array, Array]:
    inner = _mix_bits((index + (words[0] + stream_low)) * np.uint32(0x9E3779B9))
    return inner, _mix_bits(inner ^ (words[1] ^ stream_high))


def sample_uniform(key: Key, shape: tuple[int, ...] = ()) -> Float[Array, "*shape"]:
    """Strictly between 0 and 1."""
    _, bits = _hash_index(key, lax.iota(jnp.uint32, math.prod(shape)).reshape(shape))
    return (lax.shift_right_logical(bits, np.uint32(9)).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def sample_normal(key: Key, shape: tuple[int, ...] = ()) -> Float[Array, "*shape"]:
    """By the Box-Muller transform. With the sine as a series, it is faster on a CPU than the inverse CDF."""
    radius_key, angle_key = split_key(key)
    return _transform_box_muller(sample_uniform(radius_key, shape), sample_uniform(angle_key, shape))


@jax.jit(inline=True)
def _transform_box_muller(radius_uniform: Array, angle_uniform: Array) -> Array:
    angle = math.pi * (angle_uniform - 0.5)
    sine = angle * reduce(lambda total, coefficient: total * angle**2 + coefficient, SINE_COEFFICIENTS)
    return jnp.sqrt(-2 * jnp.log(radius_uniform)) * sine


def sample_exponential(key: Key, shape: tuple[int, ...] = ()) -> Float[Array, "*shape"]:
    return -jnp.log(sample_uniform(key, shape))


def accept_proposal(key: Key, log_ratio: Float[Array, "*shape"]) -> Bool[Array, "*shape"]:
    """The Metropolis decision. A `log_ratio` of NaN is a rejection."""
    return -sample_exponential(key, log_ratio.shape) < log_ratio


class GammaAttempt(NamedTuple):
    """A draw of `mantissa * exp(exponent)`, which would underflow at a small concentration. It is 0 if rejected."""

    mantissa: Float[Array, "*shape"]
    exponent: Float[Array, "*shape"]

    @property
    def is_accepted(self) -> Bool[Array, "*shape"]:
        return self.mantissa > 0

    @property
    def value(self) -> Float[Array, "*shape"]:
        return jnp.maximum(self.mantissa * jnp.exp(self.exponent), math.exp(LOG_FLOOR))


def attempt_gamma(key: Key, concentration: Float[Array, "*shape"]) -> GammaAttempt:
    """One attempt at Gamma(concentration, 1) by Marsaglia and Tsang's (2000) method. At least 95% are accepted.

    Acceptance is independent of a sampler's state, so a Gibbs step stays exact if a rejected entry keeps its value.
    """
    normal_key, exponential_key = split_key(key)
    shape, concentration = concentration.shape, split_cpu_fusion(concentration.ravel())
    centre = jnp.where(concentration < 1, concentration + 1, concentration) - 1 / 3
    step = split_cpu_fusion(split_cpu_fusion(sample_normal(normal_key, centre.shape)) * lax.rsqrt(9 * centre))
    # The usual test subtracts terms of size `centre`; for small steps its series keeps float32 exact.
    series = step**4 * (-1 / 4 + step * (1 / 5 - step / 6))
    remainder = jnp.where(jnp.abs(step) < 0.05, series, jnp.log(1 + step) - step * (1 - step * (1 / 2 - step / 3)))
    # Given acceptance, the surplus is a standard exponential again, and lowers the concentration by 1 where needed.
    surplus = split_cpu_fusion(sample_exponential(exponential_key, centre.shape)) + 3 * centre * remainder
    surplus = lax.optimization_barrier(surplus)  # recomputed for each use, it could round to another decision
    mantissa = jnp.where(surplus > 0, centre * (1 + step) ** 3, 0)
    exponent = jnp.where((surplus > 0) & (concentration < 1), -surplus / concentration, 0)
    return GammaAttempt(*(part.reshape(shape) for part in split_cpu_fusion((mantissa, exponent))))


def sample_log_gamma(key: Key, concentration: Float[Array, "*shape"], floor: float = LOG_FLOOR) -> Array:
    """Logs of Gamma(concentration, 1) draws: the first accepted of `GAMMA_ATTEMPTS` attempts, with no loop."""
    attempts = attempt_gamma(key, jnp.broadcast_to(concentration, (GAMMA_ATTEMPTS, *jnp.shape(concentration))))
    mantissa, exponent = concentration, jnp.zeros_like(concentration)
    for attempt in map(GammaAttempt, *attempts, strict=True):
        mantissa = jnp.where(attempt.is_accepted, attempt.mantissa, mantissa)
        exponent = jnp.where(attempt.is_accepted, attempt.exponent, exponent)
    return jnp.maximum(jnp.log(mantissa) + exponent, floor)


def sample_gamma(key: Key, concentration: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.exp(sample_log_gamma(key, concentration))


def to_simplex(weights: Float[Array, "*shape"], axis: int = -1) -> Float[Array, "*shape"]:
    """Normalize along `axis`, keeping every entry above zero so that its log is finite."""
    return jnp.maximum(weights / weights.sum(axis=axis, keepdims=True), math.exp(LOG_FLOOR))


def sample_categorical(key: Key, weights: Float[Array, "rows groups"]) -> tuple[Int[Array, "rows"], Array]:
    """One category for each row, by inverse CDF, and each row's total weight.

    A wide row is cut into vectors. One vectorized pass sums each lane and draws a vector for it; a lane is then drawn.
    """
    num_rows, width = weights.shape
    if width <= LANE_COUNT:
        category, total = _invert_cdf(sample_uniform(key, (num_rows,)), get_columns(weights))
        return lax.optimization_barrier(category), total  # recomputed for each use, it could round to another category
    vector_key, lane_key = split_key(key)
    num_lanes = round_up(-(-width // MAX_VECTORS), LANE_COUNT)
    vectors = [pad_last_axes(weights[:, start : start + num_lanes], num_lanes) for start in range(0, width, num_lanes)]
    vector, lane_weights = _invert_cdf(split_cpu_fusion(sample_uniform(vector_key, (num_rows,)))[:, None], vectors)
    # A fused loop has one output, so the vector's index replaces the weight's last bits: a change of under 2e-6.
    index_mask = (1 << (len(vectors) - 1).bit_length()) - 1
    packed = lax.optimization_barrier(lane_weights.view(jnp.int32) & ~index_mask | vector)
    lane, total = sample_categorical(lane_key, packed.view(jnp.float32))
    vector = gather(packed.ravel(), jnp.arange(num_rows) * num_lanes + lane) & index_mask
    return split_cpu_fusion(lane + num_lanes * vector), total


def _invert_cdf(uniform: Array, weights: list[Array]) -> tuple[Array, Array]:
    sums = list(accumulate(weights, lax.add))
    threshold = uniform * sums[-1]
    is_below = (lax.convert_element_type(lax.lt(total, threshold), jnp.int32) for total in sums[:-1])
    return reduce(lax.add, is_below, jnp.zeros(threshold.shape, jnp.int32)), sums[-1]


def sample_from_cdfs(key: Key, cdfs: Float[Array, "rows items"], row: Int[Array, "draws"]) -> Int[Array, "draws"]:
    """One item for each draw, from the given `row` of unnormalized cumulative weights."""
    length, start, flat = cdfs.shape[1], row * cdfs.shape[1], cdfs.ravel()
    threshold = sample_uniform(key, row.shape) * gather(flat, start + length - 1)
    return search_sorted(flat, threshold, start, length, (length - 1).bit_length()) - start


class PoissonPoints(NamedTuple):
    """A batch of points from each of several processes."""

    item: Int[Array, "processes batch"]  # the item in whose interval the point lies
    offset: Float[Array, "processes batch"]  # from the start of that interval
    gap: Float[Array, "processes batch"]  # from the point before
    is_valid: Bool[Array, "processes batch"]


def for_poisson_points[Carry](
    key: Key,
    means: Float[Array, "processes items"],
    batch_size: int,
    body: Callable[[Key, PoissonPoints, Carry], Carry],
    carry: Carry,
) -> Carry:
    """Give `body` a Poisson number of points for each item, with no cap, in batches. Items are numbered in row order.

    Each row's items are consecutive intervals of a unit-rate process. Keep rows short enough for float32 to resolve.
    """
    num_processes, length = means.shape
    stops = cumulative_sum(means)
    # A broken state must surface as an error, and not as an endless loop.
    totals = jnp.where(jnp.isfinite(stops[:, -1:]), stops[:, -1:], 0)
    row_starts = length * jnp.arange(num_processes)[:, None]

    def run_batch(state: tuple[Array, Array, Carry]) -> tuple[Array, Array, Carry]:
        batch_index, position, carry = state
        gap_key, body_key = split_key(fold_in(key, batch_index))
        gaps = sample_exponential(gap_key, (num_processes, batch_size))
        points = position + cumulative_sum(gaps)
        item = search_sorted(stops.ravel(), points, row_starts, length, (length - 1).bit_length())
        offset = points - jnp.where(item > row_starts, gather(stops.ravel(), jnp.maximum(item - 1, 0)), 0)
        gaps = jnp.where(batch_index + jnp.arange(batch_size) > 0, gaps, jnp.inf)
        is_valid = (points < totals) & (gather(means.ravel(), item) > 0)  # rounding can give an empty item a width
        return batch_index + 1, points[:, -1:], body(body_key, PoissonPoints(item, offset, gaps, is_valid), carry)

    initial = jnp.int32(0), jnp.zeros_like(totals), carry
    return lax.while_loop(lambda state: (state[1] < totals).any(), run_batch, initial)[2]


def run_random_walk(
    key: Key,
    initial: Float[Array, "*shape"],
    compute_log_ratio: Callable[[Array, Array], Array],
    step_size_range: tuple[Any, Any],
    num_steps: int,
) -> Float[Array, "*shape"]:
    """Metropolis steps for each entry alone, of log-uniform sizes in `step_size_range`, so that no tuning is needed.

    `compute_log_ratio(value, step)` is the change in the log density, which float32 holds better than the density.
    """
    size_key, step_key, accept_key = split_key(key, 3)
    shape, (min_size, max_size) = (num_steps, *initial.shape), step_size_range
    steps = sample_normal(step_key, shape) * max_size * (min_size / max_size) ** sample_uniform(size_key, shape)

    def move(value: Array, inputs: tuple[Array, Array]) -> tuple[Array, None]:
        step, threshold = inputs
        return jnp.where(threshold < compute_log_ratio(value, step), value + step, value), None

    return lax.scan(move, initial, (steps, -sample_exponential(accept_key, shape)))[0]
