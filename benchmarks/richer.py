"""What weights, covariates and two modes add to a sweep. Prints a Markdown table.

python benchmarks/richer.py
"""

import time

import numpy as np
import pandas as pd

import mmsbjax as mx
from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
from mmsbjax.inference.runtime.chains import Chains

GROUPS, TIMED_LINKS, REPEATS = 20, 1e7, 3


def planted(nodes):
    """Twenty groups, ten links a node, weights with a long tail, a telling attribute and a number that is noise."""
    random = np.random.default_rng(1)
    activity = random.lognormal(0, 0.7, nodes // GROUPS)
    ranks = random.choice(len(activity), (10 * nodes, 2), p=activity / activity.sum())
    groups = random.integers(GROUPS, size=(10 * nodes, 2))
    groups[:, 1] = np.where(random.random(10 * nodes) < 0.8, *groups.T)
    links = pd.DataFrame(GROUPS * ranks + groups, columns=["source", "target"])
    known = pd.DataFrame({"office": (np.arange(nodes) % GROUPS // 2).astype(str), "age": random.normal(40, 9, nodes)})
    return links.assign(weight=random.logseries(0.99, len(links))), known


def sweep_seconds(network, model):
    """CPU seconds a sweep of one chain, after compilation and some warm-up, as the best of a few runs."""
    data, times = mx.build_model_data(network, model), []
    chains = Chains(EDGE_KERNEL, model, data, len(data.source), 1, (0,))
    sweeps = int(np.clip(TIMED_LINKS / len(data.source), 20, 200))
    for _ in range(1 + REPEATS):
        start = time.process_time()
        chains.advance(sweeps)
        times.append((time.process_time() - start) / sweeps)
    return np.mean(sorted(times[1:])[:2])


print(
    "| links | plain sweep | weights | and one of a billion | two covariates | two modes |",
    "| --- " * 6 + "|",
    sep="\n",
)
for nodes in 2000, 100_000:
    links, known = planted(nodes)
    model, options = mx.DegreeCorrectedMMSB(GROUPS), {"nodes": range(nodes)}
    network = mx.Network.from_pandas(links, **options)
    huge = links.assign(weight=np.r_[1e9, links.weight[1:]])
    halves = links.assign(source=links.source % (nodes // 2), target=links.target % (nodes // 2))
    cases = [
        (mx.Network.from_pandas(links, weight="weight", **options), model),
        (mx.Network.from_pandas(huge, weight="weight", **options), model),
        (network.with_attributes(known), mx.DegreeCorrectedMMSB(GROUPS, mx.priors.Covariates(list(known)))),
        (mx.Network.from_pandas(halves, two_mode=True), model),
    ]
    plain = sweep_seconds(network, model)
    ratios = [f"{sweep_seconds(*case) / plain:.2f}" for case in cases]
    print(f"| {len(network.pairs):,} | {1000 * plain:.1f} ms | {' | '.join(ratios)} |", flush=True)
