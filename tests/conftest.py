import os
from dataclasses import dataclass
from types import SimpleNamespace

import jax
import psutil
import pytest

from mmsbjax import cgroups, memory

# Or the first worker would take three quarters of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

SLOW_FILES = (
    "priors",
    "link_kernel",
    "cemmb_fit",
    "pair_kernel",
    "filter",
    "functional_api",
    "parallel",
    "evaluation",
    "groups",
    "changes",
    "fit",
    "correction",
)


def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, so the slow ones go first, or one would be left running alone."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOW_FILES)


@pytest.fixture(scope="session", autouse=True)
def share_compilation_cache(tmp_path_factory, request):
    """Compilation is most of a test's time, so the workers of one run share a cache, and their subprocesses another."""
    directory = tmp_path_factory.getbasetemp()
    directory = directory.parent if hasattr(request.config, "workerinput") else directory
    os.environ["MMSBJAX_CACHE"] = str(directory / "subprocess-cache")
    jax.config.update("jax_compilation_cache_dir", str(directory / "worker-cache"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


@pytest.fixture
def mock_host(tmp_path, monkeypatch):
    """A host of 1,000 GB with no limits. Calling it writes `/proc/self/cgroup` and the files under the cgroup root."""

    def write_cgroups(process_cgroups, **files):
        for name, text in (files | {"process-cgroups": process_cgroups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "PROCESS_CGROUPS", tmp_path / "process-cgroups")
    monkeypatch.setattr(cgroups, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**12))
    for name in memory.SLURM:
        monkeypatch.delenv(name, raising=False)
    return write_cgroups


@dataclass(frozen=True)
class MockAccelerator:
    id: int
    bytes_limit: int
    platform: str = "gpu"
    process_index: int = 0

    def memory_stats(self):
        return {"bytes_limit": self.bytes_limit}


@pytest.fixture
def mock_accelerators(monkeypatch):
    """Calling it makes JAX list an accelerator for each memory limit, in bytes. Nothing can run on them."""
    cpus = jax.devices("cpu")[:1]

    def install_accelerators(*limits):
        accelerators = [MockAccelerator(*arguments) for arguments in enumerate(limits)]
        for name in "devices", "local_devices":
            monkeypatch.setattr(jax, name, lambda backend=None: cpus if backend == "cpu" else accelerators)
        return accelerators

    return install_accelerators
