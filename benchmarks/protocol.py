"""The split, the scores and the clock that mmsbjax and its peers share. It imports neither."""

import json
import resource
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, roc_auc_score

HIDDEN_SHARE = 0.1


def read_links(path):
    """The number of nodes, and the distinct links as positions, without self-loops."""
    ends = pd.read_csv(path)[["source", "target"]].to_numpy()
    labels, positions = np.unique(ends, return_inverse=True)
    links = np.unique(positions.reshape(-1, 2), axis=0)
    return len(labels), links[links[:, 0] != links[:, 1]]


def read_counts(path):
    """The rows on each ordered pair, as a matrix."""
    ends = pd.read_csv(path)[["source", "target"]].to_numpy()
    labels, positions = np.unique(ends, return_inverse=True)
    counts = np.zeros((len(labels),) * 2, int)
    np.add.at(counts, tuple(positions.reshape(-1, 2).T), 1)
    return counts


class Split:
    """A random tenth of all ordered pairs is hidden. `training` are the other links."""

    def __init__(self, path):
        self.nodes, links = read_links(path)
        hidden = np.random.default_rng(0).random((self.nodes, self.nodes)) < HIDDEN_SHARE
        np.fill_diagonal(hidden, False)
        linked = np.zeros_like(hidden)
        linked[*links.T] = True
        self.training, self.hidden, self.truth = np.argwhere(linked & ~hidden), np.argwhere(hidden), linked[hidden]

    def scores(self, probability):
        clipped = np.clip(probability, 1e-6, 1 - 1e-6)
        return {
            "auc": roc_auc_score(self.truth, probability),
            "ap": average_precision_score(self.truth, probability),
            "ll": np.log(np.where(self.truth, clipped, 1 - clipped)).mean(),
        }

    def weight_scores(self, expected, counts):
        """The rank correlation of expected and true weights, among the hidden links."""
        return {"weight_rank": spearmanr(expected[self.truth], counts[*self.hidden[self.truth].T])[0]}

    def scores_of_rates(self, rates):
        """For a Poisson model that took the hidden pairs for absent, and so has rates a tenth too low."""
        return self.scores(-np.expm1(-rates / (1 - HIDDEN_SHARE)))


class Clock(dict):
    """Wall seconds by name."""

    @contextmanager
    def __call__(self, name="seconds"):
        start = time.perf_counter()
        yield
        self[name] = self.get(name, 0) + time.perf_counter() - start


def main(cases):
    """Run the case that the command line names, and print its figures as one line of JSON."""
    figures = cases[sys.argv[1]](*sys.argv[2:])
    figures.setdefault("gigabytes", peak_gigabytes())
    print(json.dumps({name: float(value) for name, value in figures.items()}))


def peak_gigabytes(whose=resource.RUSAGE_SELF):
    return resource.getrusage(whose).ru_maxrss / 1024**2
