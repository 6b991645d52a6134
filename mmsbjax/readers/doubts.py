"""What could make a list of links the wrong network: a table of nodes, two kinds of node, or a row for every pair."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mmsbjax.network.core import Network
from mmsbjax.network.faults import ask_modes
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import FLAGS
from mmsbjax.network.pairs import distinct, key_ends, pair_keys
from mmsbjax.network.sides import SIDES
from mmsbjax.network.times import is_numeric
from mmsbjax.readers import columns, names
from mmsbjax.readers.layout import Table


def require_links(table: Table, roles: Mapping[str, int], two_mode: bool | None) -> None:
    """Columns that nothing names as the ends must look like them, and not like measurements or a table of nodes."""
    source, target = (table.columns[roles[end]][:100_000].astype(TEXT) for end in SIDES)
    if (source == "").any() or (target == "").any():  # refused later, with its line
        return
    numeric, shared = [is_numeric(source), is_numeric(target)], source.isin(target).mean()
    measured = np.logical_and(numeric, [np.modf(columns.numbers(table, roles[end]))[0].any() for end in SIDES])
    paired = names.twins(table.names) if table.names else "time" in roles  # a short log may name no sender twice
    once_each = len(source) > 5 and source.is_unique and not paired
    if measured.any() and not (measured.all() and shared > 0.3 and not source.str.match(r"-?0[.,]").any()):
        what = "measurements"
    elif not two_mode and once_each and (not shared or (all(numeric) and 2 * target.nunique() < len(source))):
        what = "each node once, with something about it"
    elif not two_mode and numeric[0] != numeric[1] and not shared and not names.are_two_kinds(table.names or []):
        what = "words and numbers"
    else:
        return
    first, second = (columns.title(table, roles[end]) for end in SIDES)
    raise columns.ask(table, f"This may be no list of links: {first} and {second} hold {what}.", *SIDES)


def require_one_kind(titles: list[str], links: pd.DataFrame, spelled: pd.Index | None, vague: bool) -> None:
    """Users and films that share labels must not be merged. With `vague`, nothing names the columns as the ends."""
    source, target = (links[end].to_numpy() for end in SIDES)
    if spelled is not None:
        doubtful = names.are_two_kinds(titles) and spelled[distinct(source)].isin(spelled[distinct(target)]).any()
    elif names.are_two_kinds(titles) or (vague and not names.are_one_kind(titles)):
        sent, received = (pd.Series(end).value_counts() for end in (source, target))
        by_chance = (sent * received).sum() / len(source)  # how many rows such as 7,7 two kinds would have
        doubtful = by_chance > 0 and (by_chance < 5 or (source == target).any())
    else:  # each column counts up to a total of its own
        least, most = sorted([source.max(), target.max()])
        counted = (0 <= end.min() <= 1 and len(distinct(end)) > 0.9 * end.max() for end in (source, target))
        doubtful = 10 <= least < 0.8 * most and (source == target).any() and all(counted)
    if doubtful:
        raise ask_modes(f'"{titles[0]}" and "{titles[1]}"')


def link_column(table: Table, ignored: list[int], network: Network) -> int | None:
    """In a table with a row for every pair, the column that says which are links."""
    serials, titled = (names.called(role, table.names or []) for role in ("serial", "flag"))
    values = {column: set(table.sample(column).dropna().str.lower()) - {"", "na"} for column in ignored}
    varied = [column for column in ignored if len(values[column]) > 1 and column not in serials]
    flags = [column for column in varied if values[column] <= {"0", "1", "0.0", "1.0", *FLAGS}]
    figures = [column for column in varied if column in flags or is_numeric(table.columns[column])]
    enough = figures and len(network.pairs) >= max(len(network.nodes), 6 if flags else 10)
    coverage = _coverage(network) if enough else 0
    if coverage >= 0.9 and len(figures) == len(flags) == 1:
        return flags[0]
    if coverage >= (0.6 if flags else 0.9):
        raise columns.ask(table, "Most pairs have a row. Which column marks the links, or does none?", "weight")
    for title in (columns.title(table, column) for column in flags if column in titled):
        if not network.timed or names.key(title) != "label":  # an event's label is usually about its sender
            raise columns.ask(table, f"Does {title} say which rows are links, or does none?", "weight")
    return None


def _coverage(network: Network) -> float:
    """The share of pairs that have a row: among all nodes, within each class or team, or between two sets."""
    (source, target), team = network.pairs.T, np.arange(len(network.nodes))
    low, high = key_ends(distinct(pair_keys(source, target, directed=False)))
    np.minimum.at(team, high, low)  # in a team with all its pairs, each member finds the first
    sizes = np.bincount(team) if (team[low] == team[high]).mean() > 0.9 else np.array([len(team)])
    within = len(low) / (sizes * (sizes - 1) / 2).sum()
    between = len(low) / len(distinct(source)) / len(distinct(target))
    coverage = max(within, between * (between >= 0.9))
    if coverage > 0.5 and network.timed and 2 * network.num_rows < len(source) * network.links["time"].nunique():
        return 0  # a small team's log reaches every pair in the end
    return coverage
