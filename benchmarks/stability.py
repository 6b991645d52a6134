"""Does another seed confirm the groups, and does `confidence` foretell for which nodes? Prints a Markdown table.

python benchmarks/stability.py DATA
"""

import argparse
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import mmsbjax as mx

SEEDS = 3
# A name, the number of groups, and an interval if it is tracked.
CASES = [
    ("email-eu-core", 30, None),
    ("enron-a", 30, None),
    ("collegemsg", 8, None),
    ("collegemsg", 16, None),
    ("enron-184", 10, None),
    ("lazega", 3, None),
    ("ca-condmat", 20, None),
    ("enron-a", 12, "month"),
    ("collegemsg", 8, "week"),
]

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("data", type=Path, help="a folder of NAME.csv.gz files")
data = options.parse_args().data


def result(network, groups, every, seed):
    if every is None:
        return mx.fit(network, mx.DegreeCorrectedMMSB(groups), seed=seed)
    tracker = mx.ParticleFilter(mx.DegreeCorrectedMMSB(groups), seed=seed)
    for snapshot in network.snapshots(every):
        tracker.update(snapshot)
    return tracker.posterior


def compare(first, second):
    own, other = (each.describe_nodes().dropna() for each in (first, second.align(first)))
    kept, sure = (own["group"] == other["group"]).astype(float), own["confidence"] >= 0.9
    figures = {"ARI": adjusted_rand_score(own["group"], other["group"]), "kept": kept.mean()}
    return figures | {"confidence": own["confidence"].mean(), "sure": sure.mean(), "of those, kept": kept[sure].mean()}


print("| network | K | ARI | kept | mean confidence | sure | of those, kept | verdicts |\n" + "| --- " * 8 + "|")
for name, groups, every in CASES:
    network = mx.read_network(data / f"{name}.csv.gz", weight="none", directed=name != "ca-condmat")
    results = [result(network, groups, every, seed) for seed in range(SEEDS)]
    means = pd.DataFrame([compare(*pair) for pair in permutations(results, 2)]).mean()
    cells = " | ".join("" if np.isnan(mean) else f"{mean:.2f}" for mean in means)
    verdicts = ", ".join(dict.fromkeys(each.reliability.hold.value for each in results))
    print(f"| `{name}`{f', by {every}' if every else ''} | {groups} | {cells} | {verdicts} |", flush=True)
