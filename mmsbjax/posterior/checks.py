"""A posterior predictive check: does the network look like those that the fitted model makes?"""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool
from scipy import sparse

from mmsbjax.errors import require_count
from mmsbjax.inference.members import central_interval
from mmsbjax.inference.pooling import Pool
from mmsbjax.models.simulation import draw_links
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Keys, find, key_ends, pair_keys
from mmsbjax.posterior.intervals import tails

FEWEST_REPLICATES, MOST_REPLICATES = 20, 200
REPLICATED_LINKS = 5e6  # by default, about this many links are drawn in all
MOST_PATHS = 5e6  # beyond this many paths of two links, triangles are counted from a random sample of the nodes


def predictive_check(pool: Pool, observed: Observed, replicates: int | None, level: float, seed: int) -> pd.DataFrame:
    tails(level)
    factors = pool.kept_samples()
    random, (each, nodes) = np.random.default_rng(require_count(seed, "seed", 0)), factors.senders.shape[1:3]
    if replicates is None:
        replicates = int(np.clip(REPLICATED_LINKS / len(observed.links), FEWEST_REPLICATES, MOST_REPLICATES))
    members = random.choice(len(pool.weights), require_count(replicates, "replicates"), p=pool.weights)
    rows = []
    for member, draw in zip(members, random.integers(each, size=replicates), strict=True):
        source, target = draw_links(random, factors[member, draw], observed.directed)[0].T
        links = pair_keys(source, target)[~observed.is_unobserved(source, target)]
        rows.append(statistics(random, links, nodes, observed))
    actual, simulated = pd.Series(statistics(random, observed.links, nodes, observed)), pd.DataFrame(rows)
    lower, upper = central_interval(simulated.to_numpy(), level)
    table = pd.DataFrame({"observed": actual, "mean": simulated.mean(), "lower": lower, "upper": upper})
    table["share_above"] = (np.sign(simulated - actual).mean() + 1) / 2  # ties count half
    table["consistent"] = actual.between(table["lower"], table["upper"])
    return table.rename_axis("statistic")


def statistics(random: np.random.Generator, links: Keys, nodes: int, observed: Observed) -> dict[str, float]:
    source, target = key_ends(links)
    sent, received = (np.bincount(end, minlength=nodes) for end in (source, target))
    found: dict[str, Any] = {"links": len(links), "isolated_nodes": (sent + received == 0).sum()}
    degrees = {"out_degree": sent, "in_degree": received} if observed.directed else {"degree": sent + received}
    if observed.sides is not None:
        degrees = {"source_degree": sent[observed.sides == 0], "target_degree": received[observed.sides == 1]}
    for name, degree in degrees.items():
        found |= {f"{name}_sd": degree.std(), f"{name}_max": degree.max()}
    if observed.sides is not None:  # which have no reciprocity, and no triangles
        return {name: float(value) for name, value in found.items()}
    if observed.directed:
        returned = find(links, pair_keys(target, source)) >= 0
        found["reciprocity"] = returned.sum() / max((~observed.is_unobserved(target, source)).sum(), 1)
        once: Bool[np.ndarray, "links"] = ~returned | (source < target)
        source, target = source[once], target[once]
    degree = np.bincount(np.concatenate([source, target]), minlength=nodes)
    triangles = count_triangles(random, source, target, degree)
    found |= {"triangles": triangles, "transitivity": 6 * triangles / max(degree @ (degree - 1.0), 1)}
    return {name: float(value) for name, value in found.items()}


def count_triangles(random: np.random.Generator, first: np.ndarray, second: np.ndarray, degree: np.ndarray) -> float:
    """Of undirected links. Each is turned towards its busier end, so that a hub starts no paths."""
    turned = (degree[first] > degree[second]) | ((degree[first] == degree[second]) & (first > second))
    low, high = np.where(turned, second, first), np.where(turned, first, second)
    upward = sparse.csr_array((np.ones(len(low), np.int32), (low, high)), shape=(len(degree), len(degree)))
    share = min(MOST_PATHS / max(np.diff(upward.indptr)[high].sum(), 1), 1)
    rows = upward[np.flatnonzero(random.random(len(degree)) < share)]
    return (rows @ upward).multiply(rows).sum() / share
