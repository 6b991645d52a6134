"""Which devices hold the replicas, moving arrays to and from them, and whether the work fits in their memory."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mmsbjax.errors import require_memory, require_within
from mmsbjax.memory import Limit
from mmsbjax.numerics.platform import get_default_device, targets_cpu
from mmsbjax.threads import count_cores

REPLICA_AXIS = "replicas"
MAX_SEQUENTIAL_REPLICAS = 128  # more than this are small, and on a CPU too one vectorized call beats a call for each


def get_devices() -> list[jax.Device]:
    """The one device that `jax.default_device` names, or else all of the default platform's, in every process."""
    requested = jax.config.values["jax_default_device"]
    return [requested] if isinstance(requested, jax.Device) else jax.devices(get_default_device().platform)


def get_mesh() -> Mesh | None:
    """None if there is one device."""
    return Mesh(devices, (REPLICA_AXIS,)) if len(devices := get_devices()) > 1 else None


def is_vectorized(num_replicas: int) -> bool:
    """Whether a device runs its replicas under `vmap`, and not one by one."""
    return not targets_cpu() or num_replicas > MAX_SEQUENTIAL_REPLICAS


@contextmanager
def prefer_cpu(is_preferred: bool) -> Iterator[None]:
    """Work on the CPU during the block if `is_preferred`, unless the user has chosen a device or several processes."""
    device = jax.config.values["jax_default_device"]
    if is_preferred and device is None and jax.process_count() == 1 and not targets_cpu():
        with suppress(RuntimeError):  # JAX_PLATFORMS leaves the CPU out
            device = jax.devices("cpu")[0]
    with jax.default_device(device):
        yield


def put_on_devices[Tree](tree: Tree) -> Tree:
    """Copy data that many calls share to every device, once."""
    mesh = get_mesh()
    with jax.enable_x64(False):
        return jax.device_put(tree, mesh and NamedSharding(mesh, PartitionSpec()))


def move_to_devices[Tree](tree: Tree) -> Tree:
    """Move the arrays that are committed to other devices than `get_devices()`, where JAX would run their program."""
    devices = set(get_devices())

    def move_array(array: Any) -> Any:
        if isinstance(array, jax.Array) and array.committed and array.sharding.device_set != devices:
            mesh = get_mesh()
            return jax.device_put(array, NamedSharding(mesh, PartitionSpec()) if mesh else get_default_device())
        return array

    return jax.tree.map(move_array, tree)


def fetch[Tree](tree: Tree) -> Tree:
    """As NumPy arrays. With several processes, all of them must call this."""

    def fetch_array(array: jax.Array) -> np.ndarray:
        is_remote = isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated)
        return np.asarray(multihost_utils.process_allgather(array, tiled=True) if is_remote else array)

    return jax.tree.map(fetch_array, jax.copy_to_host_async(tree) if jax.process_count() == 1 else tree)


def get_device_limit() -> Limit | None:
    """What JAX may allocate on each accelerator in use. A CPU reports nothing."""
    size = min((device.memory_stats() or {}).get("bytes_limit", 0) for device in _get_local_devices())
    holder = "JAX's accelerator has" if len(get_devices()) == 1 else "each of JAX's accelerators has"
    return Limit(size, holder) if size else None


def estimate_device_bytes(num_replicas: int, state_bytes: float, scratch_bytes: float) -> float:
    """On the fullest device. A replica always holds `state_bytes`, and `scratch_bytes` more while it runs."""
    num_held = -(-num_replicas // len(get_devices()))
    num_running = num_held if is_vectorized(num_held) else min(num_held, count_cores() if get_mesh() is None else 1)
    return num_held * state_bytes + num_running * scratch_bytes


def check_memory(
    num_replicas: int, state_bytes: float, scratch_bytes: float, description: str, hint: str, is_sharded: bool = False
) -> None:
    """Refuse replicas that do not fit. If `is_sharded`, they run in turn, each divided among all the devices."""
    device_bytes = estimate_device_bytes(num_replicas, state_bytes, scratch_bytes)
    if is_sharded:
        device_bytes = (state_bytes + scratch_bytes) / len(get_devices())
    # The host initializes and pools every replica, and a CPU's devices use its memory.
    host_bytes = max(num_replicas * state_bytes, targets_cpu() * len(_get_local_devices()) * device_bytes)
    require_memory(host_bytes, description, hint)
    require_within(get_device_limit(), device_bytes, description, f"{hint} JAX_PLATFORMS=cpu uses the host's memory.")


def _get_local_devices() -> list[jax.Device]:
    return [device for device in get_devices() if device.process_index == jax.process_index()]
