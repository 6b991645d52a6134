"""What a job has absorbed, as 64-bit hashes, so that a late row can be told from one that an export repeats."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, UInt64

from mmsbjax.network import Network, labels, sides
from mmsbjax.network.pairs import distinct

type Hashes = UInt64[np.ndarray, "entries"]
TELLING_ROWS = 10


class HashedRows(NamedTuple):
    pairs: Hashes
    times: np.ndarray
    weights: Float[np.ndarray, "rows"]

    @classmethod
    def of(cls, network: Network, loops: bool = False) -> Self:
        """Every row but the self-loops, unless those are asked for."""
        rows = network.to_arrays()
        kept = (rows["source"] != rows["target"]) | loops
        weights = rows.get("weights", np.ones(len(kept))).astype(float)
        return cls(_pairs(network, rows["source"][kept], rows["target"][kept]), rows["times"][kept], weights[kept])

    def occasions(self) -> Hashes:
        """Each row's pair and time."""
        return _at(self.pairs, self.times)

    def events(self) -> Hashes:
        """Each row's pair, time and weight, and how many rows before it have the same."""
        rows = pd.Series(_with(self.occasions(), self.weights))
        return _with(rows.to_numpy(), rows.groupby(rows, sort=False).cumcount().to_numpy())


def entries(snapshot: Network, weighted: bool) -> Hashes:
    """One for each link, with its interval, and one for each row that made no link, with its own time.

    In a `weighted` job every row tells, so each has one.
    """
    rows = HashedRows.of(snapshot)
    if weighted:
        return rows.events()
    links = _pairs(snapshot, *snapshot.pairs.T)
    start = pd.Index([snapshot.start]).to_numpy()
    return distinct(np.r_[_at(links, start), rows.occasions()[~np.isin(rows.pairs, links)]])


def fingerprint(export: Network, written: int) -> Hashes:
    """Tells an export that is run again. A few rows can recur by chance, so then the file's time counts too."""
    rows = pd.util.hash_array(HashedRows.of(export).events())
    when = pd.util.hash_array(np.array([written] * (len(rows) < TELLING_ROWS), np.int64))
    return np.concatenate([rows, when]).sum(keepdims=True)


def count_late(old: Network, ledger: Hashes, starts: np.ndarray, all_new: bool, weighted: bool) -> int:
    """How many of these rows, all older than the end of the last interval, the `ledger` does not account for.

    If they are `all_new`, only a link accounts for one, and nothing does where it would have added to a weight.
    """
    rows = HashedRows.of(old)
    if weighted:
        return len(rows.pairs) if all_new else int((~among(rows.events(), ledger)).sum())
    interval = np.searchsorted(starts, rows.times, "right") - 1
    unknown = (interval < 0) | ~among(_at(rows.pairs, starts[interval]), ledger)
    if all_new:
        return int(unknown.sum())
    return int((~among(rows.occasions()[unknown], ledger)).sum())


def among(hashes: Hashes, others: Hashes) -> Bool[np.ndarray, "entries"]:
    return pd.Index(hashes).isin(others)


def _pairs(network: Network, source: np.ndarray, target: np.ndarray) -> Hashes:
    """With two modes, a label's end tells its side."""
    nodes = pd.util.hash_array(np.asarray(labels.text(sides.plain(network.nodes))), categorize=False)
    first, second = nodes[source], nodes[target]
    if not network.directed:
        first, second = np.minimum(first, second), np.maximum(first, second)
    return pd.util.hash_array(first) + second


def _at(pairs: Hashes, times: np.ndarray) -> Hashes:
    # As floats, so that 3 and 3.0 are one time. They hold a date's microseconds exactly.
    numbers = times.astype("M8[us]").view(np.int64) if times.dtype.kind == "M" else times
    return _with(pairs, numbers.astype(float))


def _with(hashes: Hashes, numbers: np.ndarray) -> Hashes:
    return pd.util.hash_array(hashes) + pd.util.hash_array(numbers)
