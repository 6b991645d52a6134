"""Work on the host's cores. NumPy, SciPy and compiled JAX all release the interpreter lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import jax
from threadpoolctl import ThreadpoolController

from mmsbjax import cgroups
from mmsbjax.numerics.platform import TARGET_PLATFORM


@cache
def count_cores() -> int:
    """Those that the process may run on, or its cgroup's CPU quota if that is less."""
    return min([os.process_cpu_count() or 1, *cgroups.read_cpu_limits()])


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep NumPy's linear algebra to the calling thread. Its idle workers spin, on the cores that replicas need."""
    with _get_threadpool_controller().limit(limits=1, user_api="blas"):
        yield


def map_on_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    if len(items := list(items)) <= 1 or count_cores() == 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(count_cores())
    try:
        return list(pool.map(_inherit_jax_context(function), items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def run_in_background[Result](function: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Call `function` on another thread during the block, and wait for it at the end."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(_inherit_jax_context(function))


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def _inherit_jax_context[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """JAX's context managers hold for one thread only."""
    device, enable_x64 = (jax.config.values[name] for name in ("jax_default_device", "jax_enable_x64"))
    platform = TARGET_PLATFORM.value

    def call_in_context(*arguments: object) -> Result:
        with jax.default_device(device), jax.enable_x64(enable_x64), TARGET_PLATFORM(platform):
            return function(*arguments)

    return call_in_context
