"""The choice of devices, the memory and the cores that they have, and the accelerator's code path run on a CPU."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

import mmsbjax as mx
from mmsbjax.inference import spectral
from mmsbjax.inference.gradient import unconstrained
from mmsbjax.inference.runtime import cost_model, devices
from mmsbjax.inference.runtime.chains import Chains
from mmsbjax.inference.smc.filtering import FilterKernel
from mmsbjax.numerics.arrays import pad
from mmsbjax.numerics.platform import TARGET_PLATFORM, get_default_device, targets_cpu
from mmsbjax.threads import count_cores, map_on_threads, run_in_background

GIGABYTE = 10**9
LABELS = np.arange(60) % 3
MODELS = {"degree-corrected": mx.DegreeCorrectedMMSB(3), "bernoulli": mx.MMSB(3)}

THREE_DEVICE_SCRIPT = """
import jax
import numpy as np
from mmsbjax.inference.runtime.compilation import call_compiled
from mmsbjax.inference.runtime.devices import get_device_limit, get_mesh, put_on_devices
from mmsbjax.inference.runtime.replicas import map_replicas
from mmsbjax.numerics.platform import TARGET_PLATFORM

def add(left, right):
    return left + right

def check_placement(values, expected_devices):
    results = [call_compiled(add, values, values), map_replicas(add, (values,), (values,))]
    assert np.array_equal(results[0], 2 * np.arange(3)) and np.array_equal(results[1], np.add.outer(*[range(3)] * 2))
    assert not isinstance(results[1], jax.Array) or results[1].devices() == set(expected_devices)
    assert results[0].devices() <= set(expected_devices)

devices = jax.devices()
jax.Device.memory_stats = lambda device: {"bytes_limit": 100 + device.id}
inputs = [np.arange(3), put_on_devices(np.arange(3)), *(jax.device_put(np.arange(3), device) for device in devices)]
for default_device in None, "cpu", devices[1], devices[2]:
    expected = [default_device] if default_device in devices else devices
    with jax.default_device(default_device):
        assert get_mesh() is None if len(expected) == 1 else get_mesh().devices.tolist() == expected
        assert get_device_limit().size == 100 + expected[0].id
        assert put_on_devices(np.zeros(2)).devices() == set(expected)
        for platform in None, "gpu":
            with TARGET_PLATFORM(platform):
                for values in inputs:
                    check_placement(values, expected)
"""


def simulate_network(labels=LABELS, seed=0, within=0.5, between=0.02):
    probabilities = np.where(labels[:, None] == labels, within, between) * (1 - np.eye(len(labels)))
    pairs = np.argwhere(np.random.default_rng(seed).random(probabilities.shape) < probabilities)
    return mx.Network.from_positions(range(len(labels)), pairs)


def compute_score(posterior, labels=LABELS):
    return adjusted_rand_score(labels, posterior.memberships.loc[range(len(labels))].to_numpy().argmax(axis=1))


class InterceptedCallError(Exception):
    pass


@contextmanager
def intercept_call(owner, name):
    """End the block at the first call of `owner.name`, and give that call's arguments."""
    recorded = []

    def record_and_raise(*arguments):
        recorded.extend(arguments)
        raise InterceptedCallError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterceptedCallError):
        patch.setattr(owner, name, record_and_raise)
        yield recorded


def test_default_device_selects_the_mesh_the_memory_limit_and_where_programs_run():
    """Arguments that are committed to other devices must be moved, as when a filter changes devices."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    command = [sys.executable, "-c", THREE_DEVICE_SCRIPT]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("use_platform_name", [False, True])
def test_memory_check_ignores_accelerators_under_a_cpu_default_device(mock_host, mock_accelerators, use_platform_name):
    mock_accelerators(GIGABYTE, 3 * GIGABYTE)
    with pytest.raises(mx.InputError, match=r"need 2\.0 GB of memory, and each of JAX's accelerators has 1\.0 GB"):
        devices.check_memory(1, 2 * GIGABYTE, 0, "A fit", "Use fewer groups.")
    with jax.default_device("cpu" if use_platform_name else jax.devices("cpu")[0]):
        devices.check_memory(1, 2 * GIGABYTE, 0, "A fit", "Use fewer groups.")
        assert devices.get_device_limit() is None and devices.get_mesh() is None


@pytest.mark.parametrize(
    ("num_replicas", "is_sharded", "expected_gigabytes"), [(1, False, 12), (4, False, 12), (5, False, 24), (5, True, 3)]
)
def test_memory_check_counts_the_fullest_device(
    mock_host, mock_accelerators, num_replicas, is_sharded, expected_gigabytes
):
    arguments = num_replicas, 8 * GIGABYTE, 4 * GIGABYTE, "A fit", "Use fewer groups.", is_sharded
    mock_accelerators(*[expected_gigabytes * GIGABYTE] * 4)
    devices.check_memory(*arguments)
    mock_accelerators(*[expected_gigabytes * GIGABYTE - 1] * 4)
    with pytest.raises(mx.InputError, match=f"need {expected_gigabytes}.0 GB"):
        devices.check_memory(*arguments)


def test_host_memory_check_leaves_out_the_cpu_devices_of_other_processes(mock_host, mock_accelerators, monkeypatch):
    accelerators = mock_accelerators(0, 0, 0, 0)
    cpus = [replace(device, platform="cpu", process_index=device.id // 2) for device in accelerators]
    for name in "devices", "local_devices":
        monkeypatch.setattr(jax, name, lambda backend=None: cpus)
    devices.check_memory(4, GIGABYTE, 499 * GIGABYTE, "A fit", "Use fewer groups.")
    with pytest.raises(mx.InputError, match=r"need 1,002\.0 GB of memory, and this machine has"):
        devices.check_memory(4, GIGABYTE, 500 * GIGABYTE, "A fit", "Use fewer groups.")


def test_one_svi_start_must_fit_on_one_device(mock_host, mock_accelerators):
    """It needs 9,072 bytes, which four devices have together."""
    mock_accelerators(*[5000] * 4)
    with pytest.raises(mx.InputError, match="each of JAX's accelerators has"):
        mx.fit(simulate_network(), MODELS["degree-corrected"], mx.SVI(starts=1))


def test_memory_check_counts_validation_chains(mock_host, mock_accelerators, monkeypatch):
    network, model = simulate_network(), MODELS["degree-corrected"]
    monkeypatch.setattr(cost_model, "MIN_ACCELERATOR_WORK", 0)
    mock_accelerators(5 * sum(cost_model.estimate_replica_bytes(model, len(LABELS), len(network.pairs), True)))
    with pytest.raises(mx.InputError, match=re.escape("6 chains (2 of them to validate)")):
        mx.fit(network, model, mx.Gibbs(sweeps=60, chains=4))


@pytest.mark.parametrize(
    ("process_cgroups", "files", "expected"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "800000 100000"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
        ("3:cpu:/job\n0::/", {"cpu/job/cpu.cfs_quota_us": 200000, "cpu/job/cpu.cfs_period_us": 50000}, 4),
        ("3:cpu,cpuacct:/docker/id", {"cpu,cpuacct/cpu.cfs_quota_us": 500, "cpu,cpuacct/cpu.cfs_period_us": 100}, 5),
        ("3:cpuacct,cpu:/", {"cpu/cpu.cfs_quota_us": 600, "cpu/cpu.cfs_period_us": 100}, 6),
        ("3:cpuset:/", {"cpuset/cpu.cfs_quota_us": 100, "cpuset/cpu.cfs_period_us": 100}, 16),
    ],
)
def test_cgroup_cpu_quota_limits_the_core_count(mock_host, monkeypatch, process_cgroups, files, expected):
    mock_host(process_cgroups, **files)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    assert count_cores.__wrapped__() == expected


def test_worker_threads_inherit_the_jax_context():
    def get_context(_=None):
        return jax.config.jax_default_device, jax.config.jax_enable_x64, TARGET_PLATFORM.value

    device = jax.devices("cpu")[0]
    with (
        jax.default_device(device),
        jax.enable_x64(True),
        TARGET_PLATFORM("gpu"),
        run_in_background(get_context) as job,
    ):
        assert [job.result(), *map_on_threads(get_context, range(2))] == [(device, True, "gpu")] * 3


def get_initial_memberships(replica_kind, network, model, count):
    if replica_kind == "chains":
        with intercept_call(Chains, "advance") as arguments:
            mx.fit(network, model, mx.Gibbs(sweeps=6, chains=count))
        return arguments[0].states.memberships
    if replica_kind == "islands":
        with intercept_call(FilterKernel, "_rejuvenate") as arguments:
            mx.ParticleFilter(model, particles=count, islands=count).update(network)
        return arguments[2].particles.memberships
    with intercept_call(unconstrained, "map_replicas") as arguments:
        mx.fit(network, model, mx.SVI(starts=count))
    return arguments[1][0]["memberships"]


@pytest.mark.parametrize("replica_kind", ["chains", "islands", "starts"])
def test_each_of_many_replicas_has_its_own_initial_values(replica_kind):
    """The network has no groups, so independent clusterings differ."""
    network = simulate_network(within=0.1, between=0.1)
    memberships = get_initial_memberships(replica_kind, network, mx.DegreeCorrectedMMSB(6), 12)
    assert len(np.unique(np.argmax(memberships[:, : len(LABELS)], axis=-1), axis=0)) == 12


def test_prefer_cpu_applies_only_within_its_block(mock_accelerators):
    (accelerator,) = mock_accelerators(GIGABYTE)
    with devices.prefer_cpu(False):
        assert get_default_device() is accelerator
    with devices.prefer_cpu(True):
        assert targets_cpu() and devices.get_devices() == jax.devices("cpu")
    assert get_default_device() is accelerator


def test_prefer_cpu_yields_to_a_default_device_and_to_several_processes(mock_accelerators, monkeypatch):
    (accelerator,) = mock_accelerators(GIGABYTE)
    with jax.default_device("gpu"), devices.prefer_cpu(True):
        assert get_default_device() is accelerator
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    with devices.prefer_cpu(True):
        assert get_default_device() is accelerator


def test_prefer_cpu_needs_no_cpu_backend(mock_accelerators, monkeypatch):
    def raise_unknown_backend(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    (accelerator,) = mock_accelerators(GIGABYTE)
    monkeypatch.setattr(jax, "devices", raise_unknown_backend)
    with devices.prefer_cpu(True):
        assert get_default_device() is accelerator


def test_small_fit_and_filter_run_on_the_cpu_of_an_accelerator_host(mock_accelerators):
    """The accelerator has one byte, so any use of it would raise."""
    mock_accelerators(1)
    network, model = simulate_network(), MODELS["degree-corrected"]
    assert compute_score(mx.fit(network, model, mx.Gibbs(sweeps=30, chains=2))) == 1
    assert compute_score(mx.ParticleFilter(model).update(network).update(network).posterior) == 1


@pytest.mark.long
@pytest.mark.parametrize("model_name", MODELS)
def test_fit_with_accelerator_layout_recovers_planted_groups(model_name):
    with TARGET_PLATFORM("gpu"):
        posterior = mx.fit(simulate_network(), MODELS[model_name], mx.Gibbs(sweeps=48, chains=4))
    assert compute_score(posterior) == 1 and posterior.info["held_out_auc"] > 0.7


@pytest.mark.long
@pytest.mark.parametrize(("model_name", "forgetting"), [("degree-corrected", mx.Decay(1)), ("bernoulli", mx.Discard())])
def test_filter_with_accelerator_layout_recovers_planted_groups_and_resumes_exactly(model_name, forgetting, tmp_path):
    """Nodes arrive in every interval up to the one after the save."""
    networks = [simulate_network(LABELS[:num_nodes], num_nodes) for num_nodes in (51, 54, 57, 60, 60)]
    with TARGET_PLATFORM("gpu"):
        tracker = mx.ParticleFilter(MODELS[model_name], particles=4, islands=2, sweeps=4, forgetting=forgetting)
        for network in networks[:3]:
            tracker.update(network)
        assert isinstance(tracker._stream.particle_set.particles.memberships, jax.Array)
        tracker.save(tmp_path / "filter.npz")
        resumed = mx.load(tmp_path / "filter.npz")
        for network in networks[3:]:
            tracker.update(network)
            resumed.update(network)
        assert compute_score(tracker.posterior) > 0.85
        assert resumed.posterior.memberships.equals(tracker.posterior.memberships)
        assert resumed.history.equals(tracker.history)


@pytest.mark.parametrize("platform", [None, "gpu"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [((90, 50), {}), ((90, 50), {"transpose": True}), ((90, 90), {"shift": 1}), ((90, 90), {"symmetrize": True})],
)
def test_device_product_equals_scipy_product(monkeypatch, platform, shape, options):
    """Entries repeat, and are more than a CPU's chunk but no multiple of it."""
    rng, options = np.random.default_rng(0), dict(options)
    rows, columns = rng.integers(shape, size=(1300, 2), dtype=np.int32).T
    entries, symmetrize = (
        spectral.Entries(rows, columns, rng.random(1300, np.float32)),
        options.pop("symmetrize", False),
    )
    dense = sp.coo_array((entries.value, entries[:2]), shape).toarray()
    dense = dense + dense.T if symmetrize else dense
    left, right = ((total + total.mean()) ** -0.5 for total in (dense.sum(axis=1), dense.sum(axis=0)))
    dense = left[:, None] * dense * right + options.get("shift", 0) * np.eye(*shape)
    dense = dense.T if "transpose" in options else dense
    vectors = rng.normal(0, 0.1, (dense.shape[1], 8)).astype(np.float32)
    host_product = spectral.RegularizedMatrix(entries, shape, symmetrize).multiply(vectors, **options)
    monkeypatch.setattr(spectral, "MIN_DEVICE_ENTRIES", 1)
    with TARGET_PLATFORM(platform):
        matrix = spectral.RegularizedMatrix(entries, shape, symmetrize)
        product = matrix.multiply(pad(vectors, matrix.capacity), **options)
    np.testing.assert_allclose(host_product, dense @ vectors, atol=1e-6)
    np.testing.assert_allclose(product, pad(host_product, matrix.capacity), atol=1e-6)


@pytest.mark.parametrize("platform", [None, "gpu"])
@pytest.mark.parametrize("num_groups", [1, 5])
def test_group_count_is_the_same_on_the_device(monkeypatch, platform, num_groups):
    network = simulate_network(np.arange(400) % num_groups, within=0.04 * num_groups, between=0.01)
    assert mx.count_groups(network) == num_groups
    monkeypatch.setattr(spectral, "MIN_DEVICE_ENTRIES", 1)
    with TARGET_PLATFORM(platform):
        assert mx.count_groups(network) == num_groups


@pytest.mark.parametrize("platform", [None, "gpu"])
def test_spectral_initialization_on_the_device_recovers_planted_groups(monkeypatch, platform):
    monkeypatch.setattr(spectral, "MIN_DEVICE_ENTRIES", 1)
    with TARGET_PLATFORM(platform):
        memberships = get_initial_memberships("starts", simulate_network(), MODELS["degree-corrected"], 3)
    assert [adjusted_rand_score(LABELS, groups) for groups in memberships.argmax(axis=-1)] == [1, 1, 1]
