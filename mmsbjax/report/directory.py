"""What the page knows of each node, for its rosters and its search, within a budget of bytes."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from mmsbjax.network import sides
from mmsbjax.network.pairs import Nodes, distinct
from mmsbjax.network.times import moment_text
from mmsbjax.plot.results import spaced
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.reasons import MOST_PAIRS
from mmsbjax.posterior.timeline import RECENT_FRAMES, Frame
from mmsbjax.report import findings
from mmsbjax.report.outline import Outline
from mmsbjax.report.partners import Amounts, main_partners
from mmsbjax.report.wording import captions, share_text

MOST_LISTED, MOST_DETAILED = 25_000, 5_000
DETAILS_SHARE = 0.45  # of the bytes
ROSTER_ROW = 100  # bytes of markup
SHOWN_GROUPS, LEAST_PERCENT = 3, 5
PARTNERS, NEW_LINKS, EARLIER_TIMES = 5, 3, 7


class Entry(NamedTuple):
    """The script reads these fields by position. Shares are whole percentages."""

    label: str
    name: str | None
    side: int
    links: int
    confidence: int | None
    groups: list[tuple[int, int]]  # positions and shares, the main group first


@dataclass(frozen=True)
class Directory:
    """Nodes go by their positions."""

    entries: dict[int, Entry]  # of those that can be looked up
    details: dict[int, dict[str, Any]]
    others: dict[int, tuple[str, str | None]]  # partners that have no entry
    times: list[str]
    unit: str | None  # of the amounts between partners

    @classmethod
    def of(cls, posterior: Posterior, table: pd.DataFrame, nodes: Nodes, amounts: Amounts, room: float) -> Self:
        """As many of the `nodes`, in their order, as there is `room` for. `table` is `describe_nodes()`."""
        entries = _entries(posterior, table, nodes[:MOST_LISTED])
        costs = [2 * _bytes(entry[:2]) + _bytes(entry[2:]) + ROSTER_ROW for entry in entries.values()]
        entries = _within(entries, costs, (1 - DETAILS_SHARE) * room)
        frames = _shown_frames(posterior)
        detailed = np.array([node for node, entry in entries.items() if entry.links][:MOST_DETAILED], int)
        details = _details(posterior, detailed, amounts, frames) if len(detailed) else {}
        strangers = [
            {row[0] for row in each["partners"] + each["likely"]} - entries.keys() for each in details.values()
        ]
        unlisted = np.array(sorted(set().union(*strangers)), int)
        others = dict(zip(unlisted.tolist(), captions(posterior, unlisted), strict=True))
        costs = [
            _bytes(detail) + sum(_bytes([node, others[node]]) for node in own)
            for detail, own in zip(details.values(), strangers, strict=True)
        ]
        details = _within(details, costs, DETAILS_SHARE * room)
        others = {node: others[node] for own in strangers[: len(details)] for node in own}
        return cls(entries, details, others, [moment_text(frame.time) for frame in frames], amounts.unit)

    def listed(self, nodes: Nodes) -> list[int]:
        """Those that have an entry, in their order."""
        return nodes[np.isin(nodes, np.fromiter(self.entries, int))].tolist()


def by_priority(outline: Outline, links: Int[np.ndarray, "nodes"], featured: Nodes) -> Nodes:
    """The `featured` nodes, then each group's best linked in turn, so that small groups are whole."""
    rank = np.full(len(links), len(links))
    for group in outline.fitted:
        rank[group.members[np.argsort(-links[group.members], kind="stable")]] = np.arange(len(group.members))
    rank[featured] = -1
    return np.argsort(rank, kind="stable")


def _entries(posterior: Posterior, table: pd.DataFrame, nodes: Nodes) -> dict[int, Entry]:
    shares, node_sides = posterior.pool.memberships[nodes], sides.ends(posterior.observed.sides, len(table))[0, nodes]
    groups = np.argsort(-shares, axis=1, kind="stable")[:, :SHOWN_GROUPS]
    percents = _percent(np.take_along_axis(shares, groups, axis=1))
    links, confidence = (table[column].to_numpy()[nodes] for column in ("links", "confidence"))
    sure = np.floor(100 * confidence).clip(0, 99)  # down, so that 90 means 90 or more, and nothing is certain
    entries = {}
    for row, (node, caption) in enumerate(zip(nodes.tolist(), captions(posterior, nodes), strict=True)):
        held = list(zip(groups[row].tolist(), percents[row].tolist(), strict=True))
        held = held[:1] + [pair for pair in held[1:] if pair[1] >= LEAST_PERCENT] if links[row] else []
        side, level = int(not node_sides[row]), None if np.isnan(sure[row]) else int(sure[row])
        entries[node] = Entry(*caption, side, int(links[row]), level, held)
    return entries


def _details(posterior: Posterior, nodes: Nodes, amounts: Amounts, frames: list[Frame]) -> dict[int, dict[str, Any]]:
    details: dict[int, dict[str, Any]] = {node: {"partners": [], "likely": []} for node in nodes.tolist()}
    for node, partner, *ways in main_partners(posterior, amounts, nodes, PARTNERS).itertuples(index=False):
        details[node]["partners"].append([partner, *(None if np.isnan(way) else float(f"{way:.6g}") for way in ways)])
    likely = posterior.top_links_by_node(NEW_LINKS, posterior.nodes[nodes])
    likely = likely[:0] if findings.is_guesswork(posterior) else likely
    for first in range(0, len(likely), MOST_PAIRS):
        part = likely.iloc[first : first + MOST_PAIRS]
        told = findings.with_ends(posterior.explain(part[["source", "target"]]), posterior)
        for node, row in zip(findings.node_positions(part, posterior).tolist(), told.itertuples(), strict=True):
            other = row.target_at if row.source_at == node else row.source_at
            details[node]["likely"].append([other, share_text(row.probability), row.reasons])
    if frames:
        paths = np.stack([_shares_at(frame, nodes) for frame in frames], axis=1)
        for detail, path in zip(details.values(), paths, strict=True):
            detail["path"] = _path(path)
    return details


def _shown_frames(posterior: Posterior) -> list[Frame]:
    frames = posterior.timeline.frames if posterior.timeline is not None else []
    chosen = np.r_[spaced(len(frames[:-RECENT_FRAMES]), EARLIER_TIMES), np.arange(len(frames))[-RECENT_FRAMES:]]
    return [frames[at] for at in distinct(chosen)] if len(frames) > 1 else []


def _shares_at(frame: Frame, nodes: Nodes) -> Float[np.ndarray, "nodes groups"]:
    """Zeros for a node not yet seen."""
    return frame.memberships.take(nodes, axis=0, mode="clip") * (nodes < len(frame.memberships))[:, None]


def _path(shares: Float[np.ndarray, "times groups"]) -> list[list[int]]:
    """The groups that tell most, then the shares in them at each time since the node was first seen."""
    peaks = shares.max(axis=0)
    groups = np.argsort(-peaks - (shares[-1] == shares[-1].max()), kind="stable")[:SHOWN_GROUPS]
    groups = groups[: max((_percent(peaks) >= LEAST_PERCENT).sum(), 1)]
    return [groups.tolist(), *_percent(shares[shares.any(axis=1).argmax() :, groups]).tolist()]


def _percent(shares: np.ndarray) -> np.ndarray:
    return np.rint(100 * shares).astype(int)


def _bytes(value: Any) -> int:
    """At most, in a page, where each of these signs takes six."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode()) + 5 * sum(map(text.count, "<>&'")) + 4 * text.count('\\"') + 10


def _within(items: dict[int, Any], costs: list[int], room: float) -> dict[int, Any]:
    return dict(list(items.items())[: np.searchsorted(np.cumsum(costs), room, "right")])
