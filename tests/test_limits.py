"""Work that could only exhaust the machine is refused before it starts."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import mmsbjax as mx
from mmsbjax import memory
from mmsbjax.errors import require_memory
from mmsbjax.evaluation import selection
from mmsbjax.inference.runtime import cost_model
from mmsbjax.inference.runtime.devices import get_device_limit

GIGABYTE = 10**9


def build_ring(num_nodes, num_intervals=3):
    pairs = np.stack([np.arange(num_nodes), np.roll(np.arange(num_nodes), 1)], axis=1)
    times = np.repeat(range(num_intervals), num_nodes)
    return mx.Network.from_positions(range(num_nodes), np.tile(pairs, (num_intervals, 1)), times=times)


def build_custom_model(groups):
    def program(data):
        memberships = numpyro.sample("memberships", dist.Dirichlet(np.ones(groups)).expand([data.num_nodes]))
        mx.observe(data, memberships, numpyro.sample("blocks", dist.Beta(1.0, 1.0).expand([groups, groups])))

    return program


def build_bernoulli_cemmb(groups):
    return mx.CEMMB(groups, degree_corrected=False)


ENTRY_POINTS = {
    "gibbs": lambda network, groups: mx.fit(network, mx.MMSB(groups)),
    "one chain": lambda network, groups: mx.fit(network, mx.MMSB(groups), mx.Gibbs(chains=1)),
    "collapsed": lambda network, groups: mx.fit(network, mx.MMSB(groups), mx.CollapsedGibbs()),
    "svi": lambda network, groups: mx.fit(network, mx.MMSB(groups), mx.SVI()),
    "nuts": lambda network, groups: mx.fit(network, mx.MMSB(groups), mx.NUTS()),
    "custom model": lambda network, groups: mx.fit(network, build_custom_model(groups)),
    "cemmb": lambda network, groups: mx.fit(network.snapshots(), build_bernoulli_cemmb(groups)),
    "filter": lambda network, groups: mx.ParticleFilter(mx.MMSB(groups)).update(network),
    "evaluate": lambda network, groups: mx.evaluate(network, mx.MMSB(groups)),
    "evaluate a filter": lambda network, groups: mx.evaluate(network.snapshots(), mx.MMSB(groups)),
    "evaluate cemmb": lambda network, groups: mx.evaluate(network.snapshots(), build_bernoulli_cemmb(groups)),
    "select": lambda network, groups: mx.select_groups(network, mx.MMSB(2), [2, groups]),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_more_groups_than_nodes_are_refused(entry_point):
    with pytest.raises(mx.InputError, match=r"1,000 groups are too many for 1\d nodes"):
        ENTRY_POINTS[entry_point](build_ring(18), 1000)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_model_of_pairs_refuses_a_large_network_on_any_machine(entry_point, mock_host):
    with pytest.raises(mx.InputError, match="at most 30,000 nodes"):
        ENTRY_POINTS[entry_point](build_ring(50_000), 4)


def test_the_default_model_refuses_more_groups_than_nodes(mock_host):
    model = mx.DegreeCorrectedMMSB(5000)
    for attempt in mx.fit, mx.evaluate, lambda network, model: mx.ParticleFilter(model).update(network):
        with pytest.raises(mx.InputError, match="5,000 groups are too many for 18 nodes"):
            attempt(build_ring(18), model)


@pytest.mark.parametrize("build", [mx.DegreeCorrectedMMSB, mx.MMSB, mx.CEMMB, mx.priors.LogisticNormal])
def test_a_model_too_large_to_hold_is_never_built(build):
    with pytest.raises(mx.InputError, match="A model of 1,000,000 groups would need"):
        build(10**6)


def test_groups_are_not_chosen_for_a_fit_that_exceeds_memory(mock_host, monkeypatch):
    mock_host("0::/", **{"memory.max": 6 * GIGABYTE})  # enough for the trials' one chain
    monkeypatch.setattr(selection, "fit_model", lambda *_: pytest.fail("a trial began"))
    with pytest.raises(mx.InputError, match="2 chains of MMSB"):
        mx.select_groups(build_ring(20_000), mx.MMSB(2))


@pytest.mark.parametrize(
    ("process_cgroups", "files"),
    [
        ("0::/", {"memory.max": 2 * GIGABYTE}),
        ("0::/job/step", {"job/memory.max": 2 * GIGABYTE, "job/step/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/docker/unseen\n0::/", {"memory/memory.limit_in_bytes": 2 * GIGABYTE}),
        (
            "4:memory:/slurm/job",
            {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/slurm/job/memory.limit_in_bytes": 2 * GIGABYTE},
        ),
    ],
)
def test_memory_check_obeys_cgroup_limit(mock_host, process_cgroups, files):
    mock_host(process_cgroups, **files)
    require_memory(2 * GIGABYTE, "It", "Do less.")
    with pytest.raises(mx.InputError, match=r"need 3\.0 GB of memory, and this container or job may use 2\.0 GB"):
        require_memory(3 * GIGABYTE, "It", "Do less.")


@pytest.mark.parametrize(
    ("variables", "limit"),
    [
        ({}, (1000 * GIGABYTE, "this machine has")),
        ({"SLURM_MEM_PER_NODE": "0"}, (1000 * GIGABYTE, "this machine has")),
        ({"SLURM_MEM_PER_NODE": "4096"}, (2**32, "this Slurm job may use")),
        ({"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "4"}, (2**32, "this Slurm job may use")),
        ({"SLURM_MEM_PER_GPU": "2048", "SLURM_GPUS_ON_NODE": "2"}, (2**32, "this Slurm job may use")),
    ],
)
def test_memory_check_obeys_slurm_limit(mock_host, monkeypatch, variables, limit):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert memory.host_limit() == limit


@pytest.mark.parametrize("entry_point", ["gibbs", "svi", "nuts", "cemmb", "filter"])
def test_accelerator_limit_applies_to_fits_and_not_to_host_work(mock_host, mock_accelerators, monkeypatch, entry_point):
    assert get_device_limit() is None or jax.default_backend() != "cpu"
    mock_accelerators(10**4)
    monkeypatch.setattr(cost_model, "MIN_ACCELERATOR_WORK", 0)
    require_memory(GIGABYTE, "Reading it", "Split it.")
    with pytest.raises(mx.InputError, match=r"JAX's accelerator has .* JAX_PLATFORMS=cpu"):
        ENTRY_POINTS[entry_point](build_ring(200), 4)
