"""What was read, inferred, dropped and merged, and how to say so."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from mmsbjax.field_keys import FieldKeys
from mmsbjax.words import counted

_ASSUMED = "assumed; --undirected or directed=False changes it"


@dataclass(frozen=True)
class Notes:
    """`columns` pairs each role (source, target, time, weight) with the column that filled it.

    `time_unit` is a unit such as "s", a date format, "date" or "ordinal". `direction` is "given" by the caller,
    "declared" by the data, or "assumed". Each of the `rows` is a link or falls under one of the five counts after it.

    `attributes` pairs each with its reading: "names", "number" or "categories". Of the last table of them,
    `unmatched_rows` name no node, `unlisted_nodes` have no row, and `node_column` held the labels.
    """

    file: str | None = None
    format: str | None = None
    columns: tuple[tuple[str, str], ...] = ()
    ignored_columns: tuple[str, ...] = ()
    time_unit: str | None = None
    direction: str = "given"
    remarks: tuple[str, ...] = ()
    blank_rows: int = 0
    comment_rows: int = 0
    rows: int = 0
    self_loops: int = 0
    repeats: int = 0
    light_pairs: int = 0
    unobserved_rows: int = 0
    held_out_rows: int = 0
    attributes: tuple[tuple[str, str], ...] = ()
    ignored_attributes: tuple[str, ...] = ()
    node_column: str | None = None
    unmatched_rows: int = 0
    unlisted_nodes: int = 0


NOTES_KEYS = FieldKeys(
    file="file",
    format="format",
    columns="columns",
    ignored_columns="ignored_columns",
    time_unit="time_unit",
    direction="direction",
    remarks="remarks",
    blank_rows="blank_rows",
    comment_rows="comment_rows",
    rows="rows",
    self_loops="self_loops",
    repeats="repeats",
    light_pairs="light_pairs",
    unobserved_rows="unobserved_rows",
    held_out_rows="held_out_rows",
    attributes="attributes",
    ignored_attributes="ignored_attributes",
    node_column="node_column",
    unmatched_rows="unmatched_rows",
    unlisted_nodes="unlisted_nodes",
)


class Outline(NamedTuple):
    """What a network is, as far as words need it."""

    nodes: int
    links: int
    unobserved: int
    directed: bool
    min_weight: float | None
    held_out: float | None  # the share of pairs
    span: tuple[Any, Any] | None  # of the rows
    interval: tuple[Any, Any] | None  # of a snapshot
    sources: int | None  # how many of the nodes, if there are two modes


def headline(network: Outline) -> str:
    kind = "two-mode" if network.sources is not None else "directed" if network.directed else "undirected"
    parts = [counted(network.nodes, "node"), counted(network.links, f"{kind} link")]
    span = network.interval or network.span
    if span:
        parts.append(" to ".join(dict.fromkeys(map(_time, span))))
    if network.unobserved:
        parts.append(counted(network.unobserved, "unobserved pair"))
    if network.held_out is not None:
        parts.append(f"{network.held_out:.0%} of pairs held out")
    return ", ".join(parts)


def summary(network: Outline, notes: Notes) -> str:
    facts = _facts(network, notes)
    said = [f"{name} {facts[name]}" for name in ("columns", "ignored", "times", "merged", "dropped") if facts[name]]
    if notes.attributes:
        said.append(counted(len(notes.attributes), "node attribute"))
    if facts["unmatched"]:
        said.append(f"unmatched {facts['unmatched']}")
    if network.sources is not None:
        said.append(f"nodes {facts['nodes']}")
    elif notes.direction != "given":
        said.append(f"direction {notes.direction}")
    return "; ".join([f"{notes.file}: " * bool(notes.file) + headline(network), *said, *notes.remarks])


def describe(network: Outline, notes: Notes) -> str:
    lines = [f"{name:<10} {fact}" for name, fact in _facts(network, notes).items() if fact]
    return "\n".join(lines + [f"{'note':<10} {remark}" for remark in notes.remarks])


def _facts(network: Outline, notes: Notes) -> dict[str, str | None]:
    light = "of weight 0" if network.min_weight is None else f"under a weight of {network.min_weight:g}"
    dropped = [
        (notes.self_loops, "self-loop", ""),
        (notes.light_pairs, "pair", f" {light}"),
        (notes.unobserved_rows, "row", " on unobserved pairs"),
        (notes.held_out_rows, "held-out row", ""),
        (notes.blank_rows, "blank row", ""),
        (notes.comment_rows, "comment or title row", ""),
    ]
    reasons = {"given": "as asked", "declared": "as the data says", "assumed": _ASSUMED}
    direction = f"{'directed' if network.directed else 'undirected'} ({reasons[notes.direction]})"
    nodes = f"{network.nodes:,}"
    if network.sources is not None:
        nodes += f": {counted(network.sources, 'source')} and {counted(network.nodes - network.sources, 'target')}"
        direction = "two-mode, from sources to targets"
    units = {"date": "as dates (UTC)", "ordinal": "as plain numbers", "excel": "as spreadsheet day numbers"}
    units |= {order: f"as {order} dates (UTC)" for order in ("day-first", "month-first")}
    unit = notes.time_unit
    times = unit and units.get(unit, f"as {unit} (UTC)" if "%" in unit else f"in {unit} since 1970 (UTC)")
    attributes = ", ".join(f"{name} ({reading})" for name, reading in notes.attributes)
    unmatched = [
        (notes.unmatched_rows, "row", " of attributes with no node"),
        (notes.unlisted_nodes, "node", " with no row of attributes"),
    ]
    return {
        "file": notes.file,
        "format": notes.format,
        "columns": ", ".join(role if role == name else f"{role}={name}" for role, name in notes.columns),
        "ignored": ", ".join(notes.ignored_columns),
        "rows": f"{notes.rows:,}",
        "nodes": nodes,
        "links": f"{network.links:,}",
        "direction": direction,
        "times": times and f"read {times}",
        "span": network.span and " to ".join(map(_time, network.span)),
        "unobserved": counted(network.unobserved, "pair") if network.unobserved else None,
        "merged": counted(notes.repeats, "repeat") + " of a pair" if notes.repeats else None,
        "dropped": _counts(dropped),
        "attributes": attributes + f"; matched by {notes.node_column}" * bool(notes.node_column),
        "not kept": f"the nodes' {', '.join(notes.ignored_attributes)}" if notes.ignored_attributes else None,
        "unmatched": _counts(unmatched),
    }


def _counts(counts: list[tuple[int, str, str]]) -> str:
    return ", ".join(counted(count, noun) + rest for count, noun, rest in counts if count)


def _time(time: Any) -> str:
    return str(time.date() if isinstance(time, pd.Timestamp) and time == time.normalize() else time)
