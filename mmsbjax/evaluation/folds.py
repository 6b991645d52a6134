"""Folds of pairs, and a weighted sample of the pairs in one. Neither lists a large fold."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mmsbjax.network import Holdout, Network, sides
from mmsbjax.network.holdout import BUCKETS, HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Keys, find, key_ends, pair_keys
from mmsbjax.prediction.cases import Cases

SAMPLED_PAIRS = 100_000


class Fold(NamedTuple):
    """The `scored` pairs are split into `test` and development. Only a pure forecast does not hide them."""

    scored: Holdout
    test: Holdout
    hidden: bool = True

    def training(self, network: Network) -> Network:
        return network.hide(self.scored) if self.hidden else network


def make_folds(network: Network, count: int, seed: int) -> list[Fold]:
    """Deal the pairs of buckets into folds, which together hold every pair once. A single fold hides nothing."""
    half = np.random.default_rng(seed).permutation(BUCKETS**2).reshape(BUCKETS, BUCKETS) % (2 * count)
    if not network.directed:
        half = np.triu(half) + np.triu(half, 1).T
    hashing = seed if network.holdout is None else network.holdout.seed
    return [Fold(Holdout(half // 2 == n, hashing), Holdout(half == 2 * n, hashing), count > 1) for n in range(count)]


def sample_cases(
    random: np.random.Generator,
    truth: Observed,
    fold: HiddenBuckets,
    degrees: Float[np.ndarray, "nodes 2"],
    likely: Keys,
    size: int = SAMPLED_PAIRS,
) -> Cases:
    """The fold's observed pairs: all of them if they are few, else every link and a weighted sample of the rest.

    Average precision turns on the absent pairs that score highly. So the `likely` pairs are sampled apart, and the
    others by their ends' `degrees`.
    """
    nodes = len(fold.bucket)
    ends = sides.ends(truth.sides, nodes).T

    def inside(keys: Keys) -> Keys:
        source, target = key_ends(keys)
        keys = keys[(source < nodes) & (target < nodes)]
        source, target = key_ends(keys)
        return keys[fold.hidden[fold.bucket[source], fold.bucket[target]]]

    if count_pairs(fold, ends.astype(float), truth.directed) <= 2 * size:
        absent = _list_pairs(fold, ends, truth.directed)
        weight = np.ones(len(absent))
    else:
        likely = inside(likely)
        chosen = likely if len(likely) <= size else random.choice(likely, size, replace=False)
        shares = ends * (degrees + degrees.mean(axis=0, where=ends) / 2 + 1e-9)
        others, weight = _draw_pairs(random, fold, shares, size, truth.directed)
        fresh = find(likely, others) < 0
        absent = np.concatenate([chosen, others[fresh]])
        weight = np.concatenate([np.full(len(chosen), len(likely) / max(len(chosen), 1)), weight[fresh]])
    source, target = key_ends(absent)
    kept = (source != target) & ~truth.is_linked(source, target) & ~truth.is_unobserved(source, target)
    links = inside(truth.links)
    keys, weight = np.concatenate([links, absent[kept]]), np.concatenate([np.ones(len(links)), weight[kept]])
    return Cases(*key_ends(keys), np.arange(len(keys)) < len(links), weight)


def count_pairs(mask: HiddenBuckets, weights: Float[np.ndarray, "nodes 2"], directed: bool) -> float:
    """The sum of sender's weight times receiver's weight over the mask's pairs."""
    sending, receiving = (np.bincount(mask.bucket, end, BUCKETS) for end in weights.T)
    loops = weights.prod(axis=1) @ mask.hidden[mask.bucket, mask.bucket]
    return float(sending @ mask.hidden @ receiving - loops) / (1 if directed else 2)


def count_degrees(links: Keys, nodes: int, directed: bool) -> Float[np.ndarray, "nodes 2"]:
    """Links sent and received. If undirected, both columns count both ends."""
    degrees = np.stack([np.bincount(end, minlength=nodes) for end in key_ends(links)], axis=1).astype(float)
    return degrees if directed else degrees + degrees[:, ::-1]


def _list_pairs(fold: HiddenBuckets, ends: Bool[np.ndarray, "nodes 2"], directed: bool) -> Keys:
    sources, targets = map(np.flatnonzero, ends.T)
    rows, columns = np.nonzero(fold.hidden[fold.bucket[sources]][:, fold.bucket[targets]])
    source, target = sources[rows], targets[columns]
    return pair_keys(source, target)[source != target if directed else source < target]


def _draw_pairs(
    random: np.random.Generator, fold: HiddenBuckets, shares: Float[np.ndarray, "nodes 2"], size: int, directed: bool
) -> tuple[Keys, Float[np.ndarray, "pairs"]]:
    """Draw a pair of buckets, then a node in each. A pair's weight is its draws over the number expected."""
    order = np.argsort(fold.bucket, kind="stable")
    masses = [np.bincount(fold.bucket, end, BUCKETS) for end in shares.T]
    cells = np.outer(*masses) * fold.hidden
    drawn = np.repeat(np.arange(BUCKETS**2), random.multinomial(size, cells.ravel() / cells.sum()))
    source, target = (
        order[np.searchsorted(end[order].cumsum()[:-1], mass.cumsum()[bucket] - random.random(size) * mass[bucket])]
        for end, mass, bucket in zip(shares.T, masses, np.divmod(drawn, BUCKETS), strict=True)
    )
    keys, draws = np.unique(pair_keys(source, target, directed), return_counts=True)
    source, target = key_ends(keys)
    real = shares[source, 0] * shares[target, 1] > 0  # rounding can land a draw on a neighbour from the other side
    keys, draws, source, target = keys[real], draws[real], source[real], target[real]
    return keys, draws * cells.sum() / (size * shares[source, 0] * shares[target, 1] * (1 if directed else 2))
