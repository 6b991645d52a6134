"""Compiled programs, which JAX's persistent cache keeps for later processes. docs/devices.md has the rules."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.stages import Compiled, Lowered
from platformdirs import user_cache_path

from mmsbjax.inference.runtime.devices import move_to_devices
from mmsbjax.numerics.arrays import is_traced
from mmsbjax.numerics.platform import TARGET_PLATFORM, get_default_device

CACHE_VARIABLE = "MMSBJAX_CACHE"
MAX_CACHE_BYTES = 256_000_000
CPU_OPTIONS = {"xla_backend_optimization_level": 2}  # a sweep both compiles and runs faster than at the default of 3

# NumPyro's handlers share one stack, and JAX's cache is a setting of the process, so one thread compiles at a time.
_LOCK = threading.RLock()
_PROGRAMS: dict[Hashable, Compiled] = {}


def call_compiled[Result](function: Callable[..., Result], *arguments: Any, static: tuple = ()) -> Result:
    """`function(*static, *arguments)` as a compiled program or, under a JAX transformation, as part of the caller's."""
    if is_traced(arguments):
        return function(*static, *arguments)
    with jax.enable_x64(False):
        arguments = move_to_devices(arguments)
        return get_program(function, *arguments, static=static)(*arguments)


def get_program(function: Callable[..., Any], *arguments: Any, static: tuple = ()) -> Compiled:
    """The program for arguments of these types. The kernels are written for float32, even where JAX has 64 bits on."""
    with jax.enable_x64(False):
        leaves, structure = jax.tree.flatten(arguments)
        device = get_default_device()
        key = function, static, structure, tuple(map(_get_type, leaves)), device, TARGET_PLATFORM.value
        if key not in _PROGRAMS:
            with _LOCK:
                if key not in _PROGRAMS:
                    lowered = jax.jit(function, static_argnums=range(len(static))).lower(*static, *arguments)
                    _PROGRAMS[key] = _compile(lowered, device.platform)
    return _PROGRAMS[key]


def get_cache_directory() -> Path | None:
    """A program is code, so the directory is used only if nobody else can write to it."""
    if (root := os.environ.get(CACHE_VARIABLE)) == "":
        return None
    with suppress(OSError, RuntimeError):  # the second, if there is no home directory
        directory = Path(root or user_cache_path("mmsbjax", appauthor=False)).expanduser() / "compilation"
        directory.mkdir(0o700, parents=True, exist_ok=True)
        status = directory.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            return directory
    return None


def _get_type(leaf: Any) -> Hashable:
    is_sharded = isinstance(leaf, jax.Array) and leaf.sharding.num_devices > 1
    abstract = jax.typeof(leaf)
    return abstract.shape, abstract.dtype, abstract.weak_type, leaf.sharding if is_sharded else None


def _compile(lowered: Lowered, platform: str) -> Compiled:
    """A cache directory that the user has given to JAX is used as it is."""
    options: Any = CPU_OPTIONS if platform == "cpu" else None
    settings = jax.config.values
    uses_own_cache = settings["jax_enable_compilation_cache"] and not settings["jax_compilation_cache_dir"]
    if uses_own_cache and (directory := get_cache_directory()):
        # A cache that is damaged, full or locked only costs time. Any other error is raised again below.
        with suppress(Exception), _enable_cache(directory):
            try:
                return lowered.compile(options)
            except OSError:
                raise
            except Exception:  # JAX never replaces an entry that it cannot decode
                _delete_entries(directory, lowered)
                return lowered.compile(options)
    return lowered.compile(options)


def _delete_entries(directory: Path, lowered: Lowered) -> None:
    """JAX does not expose an entry's key, so this deletes those of every program with the same module name."""
    module: Any = lowered.compiler_ir()
    for entry in directory.glob(f"{module.operation.attributes['sym_name'].value}-*"):
        entry.unlink(missing_ok=True)


@contextmanager
def _enable_cache(directory: Path) -> Iterator[None]:
    """For the block only, so that the user's own programs and settings are left alone."""
    settings = {
        "jax_compilation_cache_dir": str(directory),
        "jax_compilation_cache_max_size": MAX_CACHE_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_raise_persistent_cache_errors": True,
    }
    previous = {name: jax.config.values[name] for name in settings}
    try:
        _update_settings(settings)
        yield
    finally:
        _update_settings(previous)


def _update_settings(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()
