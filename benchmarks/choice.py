"""How many groups are chosen, on real networks and on random ones: `python benchmarks/choice.py DATA`."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import mmsbjax as mx

NETWORKS = "sampson", "enron-184", "collegemsg", "email-eu-core", "enron-a"
RANDOM_NETWORKS = 200


def groupless(seed):
    """30 to 1,500 nodes, with log-normal activities and a mean degree of 3 to 25. Every other one is directed."""
    random, directed = np.random.default_rng(seed), seed % 2 == 0
    activity = random.lognormal(size=int(30 * 50 ** random.random()))
    rates = np.outer(activity, activity) * random.uniform(3, 25) * len(activity) / activity.sum() ** 2
    linked = random.poisson(rates) > 0
    return mx.Network.from_adjacency(linked if directed else np.triu(linked) | np.triu(linked).T, directed=directed)


options = argparse.ArgumentParser(description=__doc__)
options.add_argument("data", type=Path, help="a folder of NAME.csv.gz files")
data = options.parse_args().data

print("| network | `count_groups` | `select_groups` | it tried |\n" + "| --- " * 4 + "|")
for name in NETWORKS:
    network = mx.read_network(data / f"{name}.csv.gz", weight="none")
    choice = mx.select_groups(network)
    print(f"| `{name}` | {mx.count_groups(network)} | {choice.best} | {', '.join(map(str, choice.table.index))} |")
print(
    "\nRandom networks, by their count:", Counter(mx.count_groups(groupless(seed)) for seed in range(RANDOM_NETWORKS))
)
