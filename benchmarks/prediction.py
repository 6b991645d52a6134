"""Link prediction under the protocols of published neural networks, and the recall of `top_links`.

python benchmarks/prediction.py CASE DATA [NETWORK ...]

docs/benchmarks.md describes the cases and the files.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import Clock
from sklearn.metrics import average_precision_score, roc_auc_score

import mmsbjax as mx

ENDS = ["source", "target"]
MESSAGES_AT_ONCE, TESTED_SHARE = 200, 0.15
NODES = {"usair": 332, "ns": 1589, "pb": 1222, "yeast": 2375, "celegans": 297, "power": 4941, "router": 5022}
NODES |= {"ecoli": 1805, "enron10": 184, "colab": 315, "facebook": 663}


def matrix_of(links, name):
    linked = np.zeros((NODES[name],) * 2, bool)
    linked[links.source, links.target] = linked[links.target, links.source] = True
    return linked


def static(folder, name):
    linked = matrix_of(pd.read_csv(folder / f"{name}.csv.gz"), name)
    for split, tested in pd.read_csv(folder / "splits.csv.gz").query("network == @name").groupby("split"):
        clock = Clock()
        with clock():
            posterior = mx.fit(mx.Network.from_adjacency(linked & ~matrix_of(tested, name)), seed=int(split))
            found = posterior.predict(tested)
        yield clock | {"auc": roc_auc_score(tested.linked, found), "own_estimate": posterior.info["held_out_auc"]}


def snapshots(folder, name):
    tables = [matrix_of(links, name) for _, links in pd.read_csv(folder / f"{name}.csv.gz").groupby("time")]
    tracker, pairs = mx.ParticleFilter(mx.DegreeCorrectedMMSB(30)), np.triu_indices(NODES[name], 1)
    for index, linked in enumerate(tables):
        if index >= len(tables) - 3:
            yield {"auc": roc_auc_score(linked[pairs], tracker.posterior.predict(np.transpose(pairs)))}
        tracker.update(mx.Network.from_adjacency(linked))


def events(folder, name):
    """Also among the known nodes alone, and there with each sender's probabilities scaled to add up to 1."""
    log, random = pd.read_csv(folder / f"{name}.csv.gz"), np.random.default_rng(0)
    tracker, first = mx.ParticleFilter(mx.DegreeCorrectedMMSB(8)), round((1 - TESTED_SHARE) * len(log))
    for batch, sent in log[ENDS].groupby((np.arange(len(log)) - first) // MESSAGES_AT_ONCE):
        if batch >= 0:
            pairs = pd.concat([sent, sent.assign(target=random.choice(log.target.unique(), len(sent)))])
            posterior, real = tracker.posterior, np.repeat([True, False], len(sent))
            found, known = posterior.predict(pairs, unknown="prior"), pairs.isin(set(posterior.nodes)).all(axis=1)
            rows = pd.MultiIndex.from_product([pairs.source[known].unique(), posterior.nodes]).to_frame(name=ENDS)
            totals = pd.Series(posterior.predict(rows)).groupby(rows.source.to_numpy()).sum()
            yield {
                "average_precision": average_precision_score(real, found),
                "known": average_precision_score(real[known], found[known]),
                "given_sender": average_precision_score(real[known], found[known] / totals[pairs.source[known]]),
            }
        tracker.update(mx.Network.from_pandas(sent))


def recall(folder, name):
    """How many of the true top 100 `top_links` holds, for a fit and for a filter by month."""
    network = mx.read_network(folder / f"{name}.csv.gz", directed=name not in NODES)
    results = {"fit": mx.fit(network, mx.DegreeCorrectedMMSB(16))}
    if network.dated:
        tracker = mx.ParticleFilter(mx.DegreeCorrectedMMSB(16))
        for month in network.snapshots("month")[-8:-2]:
            results["filter"] = tracker.update(month).posterior
    figures = {}
    for kind, posterior in results.items():
        source, target = np.nonzero(np.tri(len(posterior.nodes), k=-1, dtype=bool) | network.directed)
        everything = posterior.predict(
            pd.DataFrame({"source": posterior.nodes[source], "target": posterior.nodes[target]})
        )
        for new_only in False, True:
            listed = everything[~(new_only & posterior.observed.is_linked(source, target))]
            top = posterior.top_links(100, new_only=new_only).probability
            figures[kind + "_new" * new_only] = (top >= np.sort(listed)[-100] * (1 - 1e-6)).sum()
    yield figures


if __name__ == "__main__":
    case, folder, *names = sys.argv[1:]
    for name in names:
        means = pd.DataFrame(globals()[case](Path(folder), name)).mean()
        print(name, *(f"{key} {value:.4g}" for key, value in means.items()), sep="  ", flush=True)
