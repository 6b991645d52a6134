"""How positions move. A position is a node's logits (the paper's mu) in K - 1 orthonormal zero-sum coordinates."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int
from scipy.linalg import helmert

from mmsbjax.models.cemmb_data import LINKS_AT_ONCE, Neighbours, SnapshotData
from mmsbjax.numerics.arrays import dot, for_chunks, gather, get_chunk_size, scatter_add, slice_chunk

type Influence = Literal["neighbours", "mean", "none"]
type Positions = Float[Array, "*times nodes coordinates"]
type Scale = Float[Array, "..."]  # a standard deviation, or the Cholesky factor of a covariance


class Dynamics(NamedTuple):
    initial_mean: Float[Array, "coordinates"]
    scales: Float[Array, "times+1 ..."]  # the initial scale, then the noise of each step
    pull: Float[Array, "times nodes"]  # the susceptibility, or 0 where a node has no one to follow


class Path(NamedTuple):
    positions: Positions
    ahead: Positions  # the mean of the next positions, the paper's alpha


def zero_sum_basis(groups: int) -> Float[np.ndarray, "coordinates groups"]:
    return helmert(groups).astype(np.float32)


def to_memberships(positions: Positions) -> Float[Array, "*times nodes groups"]:
    return jax.nn.softmax(dot(positions, zero_sum_basis(positions.shape[-1] + 1)))


def stacked_scales(initial: Array, noise: Array, groups: int, times: int) -> Float[Array, "times+1 ..."]:
    """From standard deviations or K by K covariances of the logits. If either is a matrix, both become factors."""
    basis = zero_sum_basis(groups)
    if jnp.ndim(initial) or jnp.ndim(noise):
        initial, noise = (
            jnp.linalg.cholesky(dot(dot(basis, part), basis.T)) if jnp.ndim(part) else part * jnp.eye(groups - 1)
            for part in (initial, noise)
        )
    return jnp.concatenate([jnp.asarray(initial)[None], jnp.broadcast_to(noise, (times, *jnp.shape(noise)))])


def scaled(scale: Scale, innovations: Positions) -> Positions:
    return dot(innovations, scale.T) if scale.ndim else scale * innovations


def whitened(scale: Scale, moves: Positions) -> Positions:
    return jax.scipy.linalg.solve_triangular(scale, moves.T, lower=True).T if scale.ndim else moves / scale


def variances(scale: Scale) -> Float[Array, "..."]:
    return (scale**2).sum(axis=1) if scale.ndim else scale**2


def attractor(influence: Influence, data: SnapshotData, time: Int[Array, ""], positions: Positions) -> Positions:
    """Where each node is pulled."""
    if influence == "neighbours":
        return neighbour_mean(data.neighbours, time, positions)
    present = gather(data.present, time).astype(positions.dtype)
    return dot(present, positions) / jnp.maximum(present.sum(), 1)


def walk(
    influence: Influence,
    dynamics: Dynamics,
    data: SnapshotData,
    inputs: Any,
    innovate: Callable[[Positions, Scale, Any], tuple[Positions, Any]] = lambda mean, scale, given: (given, None),
) -> tuple[Path, Any]:
    """Run the dynamics forwards. `inputs` are the standard normal innovations, or what `innovate` makes them from."""

    def step(mean: Positions, now: tuple[Array, Scale, Array, Any]) -> tuple[Positions, tuple[Path, Any]]:
        time, scale, pull, given = now
        innovations, extra = innovate(mean, scale, given)
        positions = mean + scaled(scale, innovations)
        ahead = positions + pull[:, None] * (attractor(influence, data, time, positions) - positions)
        return ahead, (Path(positions, ahead), extra)

    first = jnp.broadcast_to(dynamics.initial_mean, (data.num_nodes, len(dynamics.initial_mean)))
    return lax.scan(step, first, (jnp.arange(data.num_times), dynamics.scales[:-1], dynamics.pull, inputs))[1]


@jax.custom_vjp
def neighbour_mean(neighbours: Neighbours, time: Int[Array, ""], values: Float[Array, "nodes width"]) -> Array:
    """Each node's mean of `values` over its neighbours in one snapshot, or 0 if it has none."""
    first, end = gather(neighbours.starts, time), gather(neighbours.starts, time + 1)

    size = get_chunk_size(LINKS_AT_ONCE, max(len(neighbours.source) // len(neighbours.starts), LINKS_AT_ONCE))

    def add(offset: Array, total: Array) -> Array:
        used, (source, target, weight) = slice_chunk(first + offset, size, end, *neighbours[:3])
        return scatter_add(total, source, jnp.where(used, weight, 0)[:, None] * gather(values, target))

    return for_chunks(end - first, size, add, jnp.zeros_like(values))


def _transposed(saved: tuple[Neighbours, Array], cotangent: Array) -> tuple[None, None, Array]:
    """JAX cannot reverse a loop whose length is known only at run time, but a linear map's gradient is simple."""
    neighbours, time = saved
    flipped = neighbours._replace(source=neighbours.target, target=neighbours.source)
    return None, None, neighbour_mean(flipped, time, cotangent)


neighbour_mean.defvjp(lambda *arguments: (neighbour_mean(*arguments), arguments[:2]), _transposed)
