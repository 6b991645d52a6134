"""Subspace iteration on a regularized adjacency matrix: by SciPy if it is small, and on JAX's device if it is large."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import Array
from jaxtyping import Float, Int

from mmsbjax.inference.runtime.compilation import call_compiled
from mmsbjax.inference.runtime.replicas import call_in_place
from mmsbjax.models.links import order_by_tile
from mmsbjax.numerics.arrays import (
    LANE_COUNT,
    Index,
    for_chunks,
    gather,
    get_capacity,
    get_chunk_size,
    get_loop_bound,
    pad,
    round_up,
    scatter_add,
    slice_chunk,
    split_cpu_fusion,
)
from mmsbjax.numerics.platform import targets_cpu

MIN_DEVICE_ENTRIES = 1 << 19  # below this, compiling costs more than it saves
MIN_SPARE_VECTORS = 8
GAIN_TOLERANCE = 0.02
CPU_CHUNK_SIZE = 512
FIXED_POINT_SCALE = 2.0**28  # for sums of magnitude under 8

type Vectors = Float[Any, "nodes vectors"]


class Entries(NamedTuple):
    """A sparse matrix in coordinate form. Repeated entries add up."""

    row: Int[Any, "entries"]
    column: Int[Any, "entries"]
    value: Float[Any, "entries"]

    def transpose(self) -> Entries:
        return Entries(self.column, self.row, self.value)


class RegularizedMatrix:
    """Entries over the roots of their row's and column's sums plus the mean sum, so its norm is under 1.

    Neither hubs nor peripheral nodes then take the leading vectors. If `symmetrize`, its transpose is added first.
    """

    def __init__(self, entries: Entries, shape: tuple[int, int], symmetrize: bool = False) -> None:
        sums = [np.bincount(index, entries.value, size) for index, size in zip(entries[:2], shape, strict=True)]
        sums = [sums[0] + sums[1]] * 2 if symmetrize else sums
        left, right = (((total + total.mean()) ** -0.5).astype(np.float32) for total in sums)
        entries = entries._replace(value=entries.value * left[entries.row] * right[entries.column])
        self.shape, self.symmetrize, self.num_entries = shape, symmetrize, len(entries.row)
        self.is_on_device = self.num_entries >= MIN_DEVICE_ENTRIES
        if self.is_on_device:  # padded, so that networks of like size share a program
            self.capacity = get_capacity(max(shape), 1, 1)
            order, length = order_by_tile(entries.column, shape[1]), get_capacity(self.num_entries, 1, 1)
            self._entries = jax.device_put(Entries._make(pad(column[order], length) for column in entries))
        else:
            matrix = sp.csr_array((entries.value, entries[:2]), shape)
            self._matrix = matrix + matrix.T if symmetrize else matrix

    def sample_basis(self, rng: np.random.Generator, num_vectors: int) -> Vectors:
        """At least `num_vectors` and some spare ones, random and of about unit length, that `multiply` takes."""
        size = self.shape[1]
        width = num_vectors + MIN_SPARE_VECTORS
        shape = size, min(round_up(width, LANE_COUNT) if self.is_on_device else width, size)
        basis = rng.standard_normal(shape, np.float32) * np.float32(size**-0.5)
        return pad(basis, self.capacity) if self.is_on_device else basis

    def multiply(self, vectors: Vectors, *, transpose: bool = False, shift: float = 0) -> Vectors:
        """`matrix @ vectors + shift * vectors`. The vectors' lengths must be under 4."""
        if not self.is_on_device:
            product = (self._matrix.T if transpose else self._matrix) @ vectors
            return product + np.float32(shift) * vectors if shift else product
        arguments = self._entries.transpose() if transpose else self._entries, np.int32(self.num_entries)
        product = call_compiled(_multiply, *arguments, vectors, np.float32(shift), static=(self.symmetrize,))
        return np.asarray(product) if targets_cpu() else product

    def multiply_gram(self, vectors: Vectors) -> Vectors:
        return self.multiply(self.multiply(vectors), transpose=True)


def iterate_subspace(
    basis: Vectors, amplify: Callable[[Vectors], Vectors], max_rounds: int, num_watched: int = 0, min_gap: float = 0
) -> Vectors:
    """An orthonormal basis after rounds of `amplify`.

    It stops early once the `num_watched` largest gains are steady, and the least gain is below theirs by a fraction
    `min_gap`. Without a gap, the subspace has not converged when the gains no longer change.
    """
    previous = None
    for _ in range(max_rounds):
        basis, gains = orthonormalize(amplify(basis))
        watched = gains[-num_watched:]
        is_steady = previous is not None and (np.abs(watched - previous) <= GAIN_TOLERANCE * watched).all()
        if num_watched and is_steady and gains[0] <= (1 - min_gap) * watched[0]:
            break
        previous = watched
    return basis


def orthonormalize(vectors: Vectors) -> tuple[Vectors, Float[np.ndarray, "vectors"]]:
    """From the Gram matrix, which is far quicker than QR on tall input. Directions lost to rounding become 0.

    Also returns the singular values, ascending.
    """
    squares, rotation = np.linalg.eigh(compute_inner_products(vectors, vectors))
    values = np.sqrt(squares.clip(min=0))
    scales = np.divide(1, values, out=np.zeros_like(values), where=values > 1e-3 * values[-1])
    return rotate(vectors, rotation * scales), values


def compute_inner_products(left: Vectors, right: Vectors) -> Float[np.ndarray, "vectors vectors"]:
    return np.asarray(call_in_place(_compute_inner_products, left, right))


def rotate(vectors: Vectors, rotation: Float[np.ndarray, "vectors rotated"]) -> Vectors:
    return call_in_place(_rotate, vectors, rotation)


def _compute_inner_products(left: Vectors, right: Vectors) -> Any:
    return left.T @ right


def _rotate(vectors: Vectors, rotation: Any) -> Vectors:
    return vectors @ rotation


def _multiply(symmetrize: bool, entries: Entries, num_entries: Array, vectors: Vectors, shift: Array) -> Vectors:
    """The sums are in fixed point, since an accelerator adds floats in an order that varies from run to run."""
    capacity = len(entries.row)
    size = get_chunk_size(CPU_CHUNK_SIZE, capacity, vectors.shape[1])

    def add_chunk(start: Index, sums: Array) -> Array:
        is_valid, (chunk,) = slice_chunk(start, size, num_entries, entries)
        chunk = split_cpu_fusion(chunk._replace(value=jnp.where(is_valid, chunk.value * FIXED_POINT_SCALE, 0)))
        for row, column, value in (chunk, chunk.transpose())[: 1 + symmetrize]:
            sums = scatter_add(sums, row, gather(vectors, column) * value[:, None])
        return sums

    sums = for_chunks(get_loop_bound(num_entries, capacity), size, add_chunk, jnp.zeros(vectors.shape, jnp.int32))
    return sums.astype(jnp.float32) / FIXED_POINT_SCALE + shift * vectors
