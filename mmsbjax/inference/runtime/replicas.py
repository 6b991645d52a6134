"""Running a function on every replica: a chain, a particle or an SVI restart. They are stacked on a leading axis.

On one CPU, stacked arrays are NumPy's, which share their memory with JAX. Elsewhere they stay on the devices.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from mmsbjax.inference.runtime.compilation import call_compiled, get_program
from mmsbjax.inference.runtime.devices import REPLICA_AXIS, get_mesh, is_vectorized, move_to_devices
from mmsbjax.numerics.arrays import is_traced, round_up
from mmsbjax.threads import map_on_threads, run_in_background


def map_replicas(function: Callable[..., Any], stacked: tuple, shared: tuple = (), static: tuple = ()) -> Any:
    """`function(*static, *replica, *shared)` for each replica of `stacked`, compiled, with the results stacked.

    Replicas go to threads on one CPU, to `vmap` on one accelerator, and are sharded over several devices, which may
    belong to several processes. Under a JAX transformation they are part of the caller's program. A replica's result
    depends on its own arguments alone, unless there is one on each device and they sum over `REPLICA_AXIS`.
    """
    if is_traced((stacked, shared)):
        return _map_on_device(function, static, stacked, shared)
    if _is_threaded(stacked):
        return _map_on_cores(function, stacked, move_to_devices(shared), static)
    return call_compiled(_map_on_devices, stacked, shared, static=(function, static, get_mesh()))


@contextmanager
def compile_in_background(
    function: Callable[..., Any], num_replicas: int, build_example: Callable[[], tuple[tuple, tuple]], static: tuple
) -> Iterator[None]:
    """During the block, compile what `map_replicas` will need. `build_example` gives a replica, and what all share."""

    def compile_program() -> None:
        replica, shared = build_example()
        stacked = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (num_replicas, *np.shape(leaf))), replica)
        if _is_threaded(stacked):
            get_program(function, *replica, *shared, static=static)
        elif get_mesh() is None:
            get_program(_map_on_devices, stacked, shared, static=(function, static, None))

    with run_in_background(compile_program):  # a failure comes again, where the program is called
        yield


def call_in_place[Result](function: Callable[..., Result], *arguments: Any, static: tuple = ()) -> Result:
    """`function(*static, *arguments)` where the arrays are: compiled for JAX's, and as it is for NumPy's."""
    if not _has_jax_arrays(arguments):
        return function(*static, *arguments)
    with jax.default_matmul_precision("highest"):
        return call_compiled(function, *arguments, static=static)


def map_in_place(function: Callable[..., Any], stacked: tuple, shared: tuple = (), static: tuple = ()) -> Any:
    """As `map_replicas`, for a `function` that takes NumPy's arrays too. Those need no compilation."""
    if _has_jax_arrays((stacked, shared)):
        return map_replicas(function, stacked, shared, static)
    replicas = (select_replicas(stacked, index) for index in range(count_replicas(stacked)))
    return stack_replicas([function(*static, *replica, *shared) for replica in replicas])


def stack_replicas[Tree](replicas: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *replicas)


def select_replicas[Tree](stacked: Tree, index: Any) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], stacked)


def count_replicas(stacked: Any) -> int:
    return len(jax.tree.leaves(stacked)[0])


def _has_jax_arrays(tree: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(tree))


def _is_threaded(stacked: tuple) -> bool:
    return get_mesh() is None and not is_vectorized(count_replicas(stacked))


def _map_on_cores(function: Callable[..., Any], stacked: tuple, shared: tuple, static: tuple) -> Any:
    """XLA runs a batched program on about one core, so each replica is a call of its own."""
    stacked, num_replicas = jax.tree.map(np.asarray, stacked), count_replicas(stacked)
    program = get_program(function, *select_replicas(stacked, 0), *shared, static=static)
    types, structure = jax.tree.flatten(program.out_info)
    results = [np.empty((num_replicas, *leaf.shape), leaf.dtype) for leaf in types]

    def run_replica(index: int) -> None:
        leaves = jax.tree.leaves(program(*select_replicas(stacked, index), *shared))
        for result, leaf in zip(results, leaves, strict=True):
            result[index] = leaf

    with jax.enable_x64(False):
        map_on_threads(run_replica, range(num_replicas))
    return jax.tree.unflatten(structure, results)


def _map_on_device(function: Callable[..., Any], static: tuple, stacked: tuple, shared: tuple) -> Any:
    def run_replica(replica: tuple) -> Any:
        return function(*static, *replica, *shared)

    return jax.vmap(run_replica)(stacked) if is_vectorized(count_replicas(stacked)) else lax.map(run_replica, stacked)


def _map_on_devices(
    function: Callable[..., Any], static: tuple, mesh: Mesh | None, stacked: tuple, shared: tuple
) -> Any:
    if mesh is None:
        return _map_on_device(function, static, stacked, shared)
    num_replicas, sharded = count_replicas(stacked), PartitionSpec(REPLICA_AXIS)
    run_shards = jax.shard_map(
        lambda stacked, shared: _map_on_device(function, static, stacked, shared),
        mesh=mesh,
        in_specs=(sharded, PartitionSpec()),
        out_specs=sharded,
        check_vma=False,
    )
    if padding := round_up(num_replicas, mesh.size) - num_replicas:
        stacked = jax.tree.map(lambda leaf: jnp.concatenate([leaf, *[leaf[:1]] * padding]), stacked)
    return select_replicas(run_shards(stacked, shared), slice(num_replicas))
