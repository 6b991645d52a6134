"""Which node attributes go with the groups, and which values mark each group."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import sparse

from mmsbjax.network.attributes import categories, is_numeric, numbers, traits

type Memberships = Float[np.ndarray, "nodes groups"]
type Flags = Bool[np.ndarray, " nodes"]
type Positions = Int[np.ndarray, " chosen"]

MEASURED_NODES = 50_000
PERMUTED_NODES = 5_000
_BATCH = 25
_SHUFFLES_EACH = 250  # so the least q-value is 1/250, however many attributes there are
_LEAST_SHUFFLES = 2_000
_ENOUGH_AS_LARGE = 20  # shuffles that match the data, after which it is plainly no finding
_LEAST_REPEATS = 20  # with fewer, categories are much like names, and their strength would be mostly noise
_FALSE_ALARMS = 0.01  # the chance that `typical` lists anything for unrelated attributes
_LEAST_EXCESS = 0.05


class _Side(NamedTuple):
    """One attribute among one side's nodes. Each reading is a run of `contrasts`, whose rows are orthonormal."""

    shares: Float[np.ndarray, "nodes groups"]  # less their mean
    contrasts: sparse.csr_array  # (contrasts, nodes)
    starts: Int[np.ndarray, " readings"]
    chance: Float[np.ndarray, " readings"]
    most: Float[np.ndarray, " readings"]
    variance: Float[np.ndarray, " readings"]

    def explained(self, orders: Int[np.ndarray, "shuffles nodes"]) -> Float[np.ndarray, "shuffles readings"]:
        """The sum of squares between values, beyond its mean over all shuffles."""
        squares = [np.square(self.contrasts @ self.shares.take(order, axis=0)).sum(axis=1) for order in orders]
        return np.add.reduceat(np.array(squares), self.starts, axis=1) - self.chance

    def observed(self) -> Float[np.ndarray, " readings"]:
        return self.explained(np.arange(len(self.shares))[None])[0]


def associations(
    attributes: pd.DataFrame, memberships: Memberships, linked: Flags, sides: Int[np.ndarray, " nodes"] | None = None
) -> pd.DataFrame:
    """Each attribute's `strength` and `q_value` against the groups, among the `nodes` with a value and a link.

    Strength is the variance of the memberships between values, from 0 at chance to 1 at the most that so many values
    could explain. For equal groups with no mixing, that is the square of Cramér's V, corrected for bias.
    """
    columns, random = traits(attributes), np.random.default_rng(0)
    memberships, linked = np.asarray(memberships), np.asarray(linked, bool)
    strengths, counts, tests = np.full(columns.shape[1], np.nan), np.zeros(columns.shape[1], int), {}
    for place, (_, column) in enumerate(columns.items()):
        numeric = is_numeric(column)
        known = np.flatnonzero(linked & (~np.isnan(numbers(column)) if numeric else column.notna().to_numpy()))
        counts[place], measured = len(known), _sample(known, MEASURED_NODES, random)
        parts = _parts(column, numeric, memberships, measured, sides)
        if not parts:
            continue
        strengths[place] = _strength(parts)
        if len(measured) > PERMUTED_NODES:
            parts = _parts(column, numeric, memberships, _sample(measured, PERMUTED_NODES, random), sides)
        tests[place] = parts
    q_values = np.full(len(strengths), np.nan)
    if tests:
        from scipy import stats  # which takes half a second, and most fits have no attributes

        q_values[list(tests)] = stats.false_discovery_control(_p_values(list(tests.values()), random))
    index = pd.Index(columns.columns, name="attribute")
    return pd.DataFrame({"strength": strengths, "q_value": q_values, "nodes": counts}, index)


def _sample(nodes: Positions, most: int, random: np.random.Generator) -> Positions:
    return nodes if len(nodes) <= most else np.sort(random.choice(nodes, most, replace=False))


def _by_side(nodes: Positions, sides: Int[np.ndarray, " nodes"] | None) -> list[Positions]:
    return [nodes] if sides is None else [nodes[np.asarray(sides)[nodes] == side] for side in (0, 1)]


def _parts(
    column: pd.Series,
    numeric: bool,
    memberships: Memberships,
    nodes: Positions,
    sides: Int[np.ndarray, " nodes"] | None,
) -> list[_Side]:
    """The sides on which both the attribute and the memberships vary."""
    parts = []
    for chosen in _by_side(nodes, sides):
        codes, values = categories(column.iloc[chosen])
        shares = memberships[chosen].astype(np.float64)
        repeats = len(chosen) - len(values)
        if len(values) < 2 or (not numeric and repeats < min(_LEAST_REPEATS, len(chosen) / 4)):
            continue
        shares = shares[:, np.ptp(shares, axis=0) > 1e-6]
        if shares.size:
            parts.append(_side(shares - shares.mean(axis=0), codes, ordered=numeric or values.dtype.kind in "iuf"))
    return parts


def _side(shares: Memberships, codes: Int[np.ndarray, " nodes"], ordered: bool) -> _Side:
    """Three readings: as categories and, for numbers, as up to ten ranges and as a trend in rank.

    Codes and measurements both get all three, so the result does not rest on telling them apart.
    """
    size, counts = len(codes), np.bincount(codes)
    readings = [_indicators(codes)] * 3
    freedom = np.full(3, len(counts) - 1)
    if ordered:
        ranks = (np.cumsum(counts) - counts / 2)[codes] / size
        trend = ranks - ranks.mean()
        readings[2], freedom[2] = sparse.csr_array(trend[None] / np.linalg.norm(trend)), 1
        ranges = np.unique((ranks * np.clip(size // 10, 2, 10)).astype(int), return_inverse=True)[1]
        readings[1], freedom[1] = _indicators(ranges), ranges.max()
        if 2 * len(counts) > size:  # values that seldom recur say nothing as categories
            readings[0], freedom[0] = readings[1], freedom[1]
    spectrum = np.linalg.eigvalsh(shares.T @ shares)[::-1]
    part = freedom / (size - 1)
    return _Side(
        shares,
        sparse.vstack(readings, format="csr"),
        starts=np.cumsum([0] + [reading.shape[0] for reading in readings[:-1]]),
        chance=part * spectrum.sum(),
        most=np.array([spectrum[:count].sum() for count in freedom]),
        variance=part * (1 - part) * np.square(spectrum).sum() / (size - 1),
    )


def _indicators(codes: Int[np.ndarray, " nodes"]) -> sparse.csr_array:
    return sparse.csr_array((np.bincount(codes)[codes] ** -0.5, (codes, np.arange(len(codes)))))


def _strength(parts: list[_Side]) -> float:
    excess, room = sum(part.observed() for part in parts), sum(part.most - part.chance for part in parts)
    return float(np.clip(np.max(excess / np.maximum(room, 1e-9)), 0, 1))


def _p_values(tests: list[list[_Side]], random: np.random.Generator) -> Float[np.ndarray, " attributes"]:
    """Sequential permutation tests. Those still in doubt share one budget of shuffles.

    The fewer they are, the smaller the p-values that a correction for all the attributes asks of them.
    """
    budget = max(_SHUFFLES_EACH * len(tests), _LEAST_SHUFFLES)
    as_large, shuffles = np.zeros(len(tests), int), np.zeros(len(tests), int)
    running = np.flatnonzero([bool(parts) for parts in tests])
    while len(running) and shuffles.max() * len(running) < budget:
        for test in running:
            as_large[test] += _count_as_large(tests[test], random)
        shuffles[running] += _BATCH
        running = running[as_large[running] < _ENOUGH_AS_LARGE]
    return (as_large + 1) / (shuffles + 1)


def _count_as_large(parts: list[_Side], random: np.random.Generator) -> int:
    """How many of a batch of shuffles within each side do as well as the data, each by its best reading."""
    scale = np.sqrt(np.maximum(sum(part.variance for part in parts), 1e-18))
    orders = ([random.permutation(len(part.shares)) for _ in range(_BATCH)] for part in parts)
    shuffled = sum(part.explained(np.array(order)) for part, order in zip(parts, orders, strict=True))
    observed = sum(part.observed() for part in parts)
    return int((np.max(shuffled / scale, axis=1) >= np.max(observed / scale) - 1e-6).sum())


class _Mark(NamedTuple):
    """A value that is commoner in a group than in the rest of its side, by `excess` as a share of the nodes."""

    group: int
    excess: float
    p_value: float
    text: str


def typical(
    attributes: pd.DataFrame, memberships: Memberships, linked: Flags, sides: Int[np.ndarray, " nodes"] | None = None
) -> list[list[str]]:
    """For each group, up to three values that its main members have more often than other nodes, beyond chance.

    Each value of each attribute gets Fisher's exact test in each group, with Bonferroni's correction for them all.
    """
    lists: list[list[str]] = [[] for _ in range(memberships.shape[1])]
    columns = traits(attributes)
    if columns.empty:
        return lists
    nodes = _sample(np.flatnonzero(linked), MEASURED_NODES, np.random.default_rng(0))
    marks: list[_Mark] = []
    tried = 0
    for chosen in _by_side(nodes, sides):
        main = np.asarray(memberships)[chosen].argmax(axis=1)
        for _, column in columns.items():
            found, count = _marks(column.iloc[chosen], is_numeric(column), main)
            marks, tried = marks + found, tried + count
    for mark in sorted(marks, key=lambda mark: -mark.excess):
        if mark.p_value * tried <= _FALSE_ALARMS and len(lists[mark.group]) < 3:
            lists[mark.group].append(mark.text)
    return lists


def _marks(column: pd.Series, numeric: bool, main: Int[np.ndarray, " nodes"]) -> tuple[list[_Mark], int]:
    """The values in excess, and how many pairs of a value and a group were tried."""
    codes, values = (_halves(numbers(column)), pd.Index(["low", "high"])) if numeric else categories(column)
    known = codes >= 0
    if not known.any():
        return [], 0
    table = sparse.csr_array((np.ones(known.sum(), int), (codes[known], main[known]))).tocoo()
    holders, members, total = table.sum(axis=1), table.sum(axis=0), known.sum()
    share = table.data / members[table.col]
    excess = share - (holders[table.row] - table.data) / np.maximum(total - members[table.col], 1)
    cells = np.flatnonzero((excess >= _LEAST_EXCESS) & (holders[table.row] > 1))
    from scipy import stats

    p_values = stats.hypergeom.sf(table.data[cells] - 1, total, holders[table.row[cells]], members[table.col[cells]])
    marks = []
    for cell, p_value in zip(cells, p_values, strict=True):
        value, group = values[table.row[cell]], int(table.col[cell])
        if p_value > _FALSE_ALARMS:
            continue
        if numeric:
            text = f"{column.name} {value} (median {_median(column[known & (main == group)])})"
        else:
            text = f"{column.name} = {value} ({share[cell]:.0%})"
        marks.append(_Mark(group, excess[cell], p_value, text))
    return marks, int((holders > 1).sum() * (members > 0).sum())


def _halves(values: Float[np.ndarray, " nodes"]) -> Int[np.ndarray, " nodes"]:
    """0 for low, 1 for high and -1 for missing. Values at the median go to the smaller half."""
    known = ~np.isnan(values)
    median = np.median(values[known]) if known.any() else 0
    high = values > median if (values > median).sum() >= (values < median).sum() else values >= median
    return np.where(known, high, -1)


def _median(column: pd.Series) -> str:
    median = column.median()
    if column.dtype.kind in "mM":
        return str(median.date() if column.dtype.kind == "M" else median.round("s"))
    return f"{median:.0f}" if abs(median) >= 100 else f"{median:.3g}"
