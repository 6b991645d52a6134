"""How much memory this process may use."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from mmsbjax import cgroups

# Slurm's variables for a job's megabytes, each with the one that counts what they are granted for.
SLURM = {"SLURM_MEM_PER_CPU": "SLURM_CPUS_ON_NODE", "SLURM_MEM_PER_GPU": "SLURM_GPUS_ON_NODE", "SLURM_MEM_PER_NODE": ""}


class Limit(NamedTuple):
    size: int  # in bytes
    holder: str  # as in "this machine has"


def host_limit() -> Limit:
    """The least of the machine's memory and the limits that the process runs under."""
    limits = [Limit(psutil.virtual_memory().total, "this machine has")]
    limits += [Limit(size, "this container or job may use") for size in cgroups.read_memory_limits()]
    limits += [Limit(size, "this Slurm job may use") for size in _slurm_limits()]
    return min(limit for limit in limits if limit.size > 0)


def release_free_memory() -> None:
    """Return the heap's free pages to the system. glibc keeps them, although large arrays cannot reuse them."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def _slurm_limits() -> Iterator[int]:
    """Where Slurm has no cgroups, it watches a job's memory and kills it."""
    for megabytes, count in SLURM.items():
        with suppress(KeyError, ValueError):
            yield 2**20 * int(os.environ[megabytes]) * (int(os.environ[count]) if count else 1)
