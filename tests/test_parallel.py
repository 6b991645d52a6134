"""Several devices, and several processes, give what one device does, and a chain that spans them is exact."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import test_richer_kernel
from helpers import accuracy, all_pairs, planted

import mmsbjax as mx

pytestmark = pytest.mark.long

TIMEOUT_SECONDS = 600
LABELS = np.arange(24) % 3


def simulate_stream():
    return [planted(LABELS, 0.03 + 0.5 * np.eye(3), seed) for seed in range(3)]


def compute_predictions(model_name):
    """Few sweeps, so that a last-digit difference between programs has little time to change a discrete draw."""
    model, pairs, stream = getattr(mx, model_name)(3), all_pairs(range(len(LABELS))), simulate_stream()
    posterior = mx.fit(stream[0], model, mx.Gibbs(sweeps=6, chains=3))
    tracker = mx.ParticleFilter(model, particles=3, sweeps=1).update(stream[0]).update(stream[1])
    return np.stack([posterior.predict(pairs), tracker.posterior.predict(pairs)])


def check_sharded_chains(output_path, groups, directed, weighted, covariates):
    np.save(output_path, compute_predictions("DegreeCorrectedMMSB"))
    test_richer_kernel.geweke(groups, directed, weighted, covariates, test_richer_kernel.on_all_devices, 3000)
    labels, method = np.arange(90) % 3, mx.Gibbs(40, 4, span_devices=True)
    posterior = mx.fit(planted(labels, 0.02 + 0.3 * np.eye(3), 0), mx.DegreeCorrectedMMSB(3), method)
    assert accuracy(posterior.memberships, labels) == 1 and posterior.info["held_out_auc"] > 0.7


def check_sharded_replicas(output_path):
    """The numbers of particles and starts are no multiples of the number of devices."""
    np.save(output_path, compute_predictions("MMSB"))
    stream, model, filter_path = simulate_stream(), mx.DegreeCorrectedMMSB(3), Path(output_path).with_suffix(".npz")
    tracker = mx.ParticleFilter(model, particles=5, islands=2, sweeps=2, forgetting=mx.Discard())
    tracker.update(stream[0]).update(stream[1]).save(filter_path)
    resumed = mx.load(filter_path).update(stream[2])
    assert resumed.posterior.memberships.equals(tracker.update(stream[2]).posterior.memberships)
    posterior = mx.fit(stream[0], mx.MMSB(3), mx.SVI(steps=20, starts=1, draw_megabytes=1e-6))
    assert accuracy(posterior.memberships, LABELS) > 0.9
    if jax.process_count() == 1:
        check_device_changes(tracker, stream)


def check_device_changes(tracker, stream):
    """A filter goes from all devices to one and back, and an eager step takes arguments that are committed to one."""
    with jax.default_device(jax.devices()[1]):
        tracker.update(stream[0])
        assert tracker._stream.particle_set.device_state.masks.edges.devices() == {jax.devices()[1]}
    assert accuracy(tracker.update(stream[1]).posterior.memberships, LABELS) > 0.9
    batches, key = mx.smc.stack_snapshots(stream), jax.random.key(0)
    algorithm = mx.smc.particle_filter(tracker.model, num_sweeps=1)
    arguments = key, algorithm.init(key, batches[0]), batches[1]
    expected = jax.jit(algorithm.step)(*arguments)[0].particles.memberships
    for committed in arguments, jax.device_put(arguments, jax.devices()[2]):
        np.testing.assert_allclose(algorithm.step(*committed)[0].particles.memberships, expected, atol=1e-3)


def start_process(setup, num_devices, check, *arguments, rank=0):
    """Ranks differ in their hash seed, since processes deadlock if the order of a set changes their programs."""
    code = f"import jax; {setup}; assert jax.device_count() > 1; import test_parallel; "
    code += f"test_parallel.{check.__name__}(*{arguments!r})"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(num_devices)}
    environment["PYTHONHASHSEED"] = str(rank + 1)
    return subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment)


def start_two_processes(check, output_paths, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    setup = f"jax.distributed.initialize({address!r}, 2, %d, coordinator_bind_address={address!r}, "
    setup += "cluster_detection_method='deactivate')"
    return [
        start_process(setup % rank, 1, check, path, *arguments, rank=rank) for rank, path in enumerate(output_paths)
    ]


def assert_equal_to_one_device(processes, output_paths, model_name):
    try:
        with jax.default_device(jax.devices("cpu")[0]):
            expected = compute_predictions(model_name)
        assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    for path in output_paths:
        assert np.load(path) == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def output_paths(tmp_path):
    return [str(tmp_path / f"{rank}.npy") for rank in range(2)]


def test_sharded_chains_on_three_devices(output_paths):
    """With two, a ring that ran the wrong way would pass."""
    process = start_process("pass", 3, check_sharded_chains, output_paths[0], 3, False, True, False)
    assert_equal_to_one_device([process], output_paths[:1], "DegreeCorrectedMMSB")


def test_sharded_chains_in_two_processes(output_paths):
    processes = start_two_processes(check_sharded_chains, output_paths, (2, 3), True, False, True)
    assert_equal_to_one_device(processes, output_paths, "DegreeCorrectedMMSB")


def test_sharded_replicas_on_three_devices(output_paths):
    process = start_process("pass", 3, check_sharded_replicas, output_paths[0])
    assert_equal_to_one_device([process], output_paths[:1], "MMSB")


def test_sharded_replicas_in_two_processes(output_paths):
    assert_equal_to_one_device(start_two_processes(check_sharded_replicas, output_paths), output_paths, "MMSB")
