"""The test of change on a large stream: its errors, and its time beside that of the updates.

python benchmarks/changes.py NODES MOVERS [--mixing SHARE]
"""

import argparse
import json
import time

import numpy as np
from protocol import peak_gigabytes

import mmsbjax as mx

GROUPS, INTERVALS, RECENT, LINKS_PER_NODE, STRAYING = 10, 12, 3, 4, 0.1

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("nodes", type=int)
options.add_argument("movers", type=int)
options.add_argument("--mixing", type=float, default=STRAYING, help="the share of recent links that ignore groups")
arguments = options.parse_args()

random = np.random.default_rng(0)
activity, groups = random.lognormal(0, 0.7, arguments.nodes), random.integers(GROUPS, size=arguments.nodes)
movers = random.choice(np.flatnonzero(activity > 1), arguments.movers, replace=False)


def interval(straying):
    def draw(among, count):
        return random.choice(among, count, p=activity[among] / activity[among].sum())

    source, target = (draw(np.arange(arguments.nodes), LINKS_PER_NODE * arguments.nodes) for _ in range(2))
    loyal = random.random(len(source)) > straying
    for group in range(GROUPS):
        own = loyal & (groups[source] == group)
        target[own] = draw(np.flatnonzero(groups == group), own.sum())
    return mx.Network.from_positions(range(arguments.nodes), np.c_[source, target])


tracker, updates = mx.ParticleFilter(mx.DegreeCorrectedMMSB(GROUPS)), []
for index in range(INTERVALS):
    if index == INTERVALS - RECENT:
        groups[movers] = (groups[movers] + random.integers(1, GROUPS, len(movers))) % GROUPS
    network = interval(STRAYING if index < INTERVALS - RECENT else arguments.mixing)
    started = time.perf_counter()
    tracker.update(network)
    updates.append(time.perf_counter() - started)
started = time.perf_counter()
changes = tracker.changes()
seconds = {"changes": time.perf_counter() - started, "updates": sum(updates), "recent_updates": sum(updates[-RECENT:])}
true = changes[changes["node"].isin(movers)]
counts = {"listed": len(changes), "true": len(true), "dated": int((true["since"] == INTERVALS - RECENT).sum())}
print(json.dumps(counts | seconds | {"gigabytes": peak_gigabytes()}))
