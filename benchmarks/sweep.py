"""Compilation time and speed of the degree-corrected sweep, on the device that JAX finds. Prints Markdown rows.

python benchmarks/sweep.py NODES,GROUPS,CHAINS ...
"""

import sys
import time

import jax
import numpy as np

import mmsbjax as mx
from mmsbjax.inference.mcmc.base import run_sweeps
from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
from mmsbjax.inference.runtime.devices import put_on_devices
from mmsbjax.inference.runtime.replicas import map_replicas, stack_replicas
from mmsbjax.models.base import InitialValues
from mmsbjax.models.links import LinkData, get_edge_capacity
from mmsbjax.models.shape import Shape
from mmsbjax.numerics.random import derive_keys

NUM_SWEEPS = 10


def simulate_data(num_nodes, num_groups):
    """Ten links a node, log-normal activities, and four fifths of the links within the planted groups."""
    rng, size = np.random.default_rng(0), num_nodes // num_groups
    activity, labels = rng.lognormal(0, 0.7, size), rng.permutation(size * num_groups)
    ranks = rng.choice(size, (10 * num_nodes, 2), p=activity / activity.sum())
    groups = rng.integers(num_groups, size=ranks.shape)
    groups[:, 1] = np.where(rng.random(len(groups)) < 0.8, *groups.T)
    network = mx.Network.from_positions(range(len(labels)), labels[num_groups * ranks + groups])
    return LinkData.from_network(network), np.argsort(labels) % num_groups


def build_runner(data, labels, model, num_chains):
    """A function that makes `NUM_SWEEPS` more sweeps of every chain, from the planted groups."""
    shape = Shape.of(model.groups, data.two_mode)
    block_links = np.zeros((shape.total,) * 2)
    np.add.at(block_links, (labels[data.source], labels[data.target]), 1)
    degrees = (np.bincount(node, minlength=data.num_nodes) for node in data.edges[:2])
    partition, block_links = np.eye(shape.total, dtype=np.float32)[labels], block_links[: shape[0], -shape[1] :]
    states = stack_replicas(
        [EDGE_KERNEL.init(model, InitialValues(partition, block_links, *degrees, data, shape))] * num_chains
    )
    padded = data.pad(data.num_nodes, get_edge_capacity(len(data.source), data.num_nodes))
    shared = put_on_devices((EDGE_KERNEL.build_priors(model, shape[:2]), padded, np.int32(NUM_SWEEPS)))
    num_calls = 0

    def run():
        nonlocal states, num_calls
        num_calls += 1
        result = map_replicas(run_sweeps, (derive_keys(num_chains, num_calls), states), shared, (EDGE_KERNEL,))
        states = jax.block_until_ready(result.state)

    return run


def time_call(function, clock=time.perf_counter):
    start = clock()
    function()
    return clock() - start


if __name__ == "__main__":
    print(jax.devices()[0].device_kind)
    print("| nodes | K | chains | compilation | a sweep of all chains | links a second |\n" + "| --- " * 6 + "|")
    for case in sys.argv[1:]:
        num_nodes, num_groups, num_chains = map(int, case.split(","))
        data, labels = simulate_data(num_nodes, num_groups)
        first, *others = map(
            time_call, [build_runner(data, labels, mx.DegreeCorrectedMMSB(num_groups), num_chains)] * 4
        )
        seconds = min(others) / NUM_SWEEPS
        speed = f"{1e3 * seconds:.1f} ms | {num_chains * len(data.source) / seconds / 1e6:,.0f} million"
        print(f"| {num_nodes:,} | {num_groups} | {num_chains} | {first - min(others):.1f} s | {speed} |", flush=True)
