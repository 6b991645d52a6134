"""A result's nodes and groups as tables and as text. `Posterior` documents the columns."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from mmsbjax.inference.pooling import Pool
from mmsbjax.network import attributes, sides
from mmsbjax.posterior.associations import typical
from mmsbjax.posterior.reliability import SURE, Hold, Reliability
from mmsbjax.prediction.skill import Skill

SHOWN_GROUPS = 10


def node_table(
    pool: Pool, found: Reliability, links: Int[np.ndarray, "nodes"], known: pd.DataFrame, groups: pd.Index
) -> pd.DataFrame:
    """`known` are the nodes' attributes."""
    names = attributes.names(known)
    table = {} if names is None else {"name": names.array}
    table |= {
        "group": pd.array(groups.to_numpy()).take(found.main, allow_fill=True),
        "share": np.where(found.main >= 0, pool.memberships.max(axis=1).astype(float), np.nan),
        "confidence": found.confidence,
        "links": links,
        "bridging": found.bridging(pool.views, links),
    }
    return pd.DataFrame(table, sides.titled(known.index))


def group_table(
    pool: Pool,
    found: Reliability,
    links: Int[np.ndarray, "nodes"],
    known: pd.DataFrame,
    groups: pd.Index,
    most: int,
    covariates: set[str],
) -> pd.DataFrame:
    by_group = [members[:most] for members in rosters(pool, found, links)]
    table: dict[str, Any] = {}
    if pool.split is not None:
        table["side"] = np.repeat(sides.SIDES, [pool.split, len(groups) - pool.split])
    table["size"] = pool.memberships.sum(axis=0, dtype=float, where=links[:, None] > 0)
    table["leading_members"] = [sides.plain(known.index[members]).tolist() for members in by_group]
    if attributes.names(known) is not None:
        table["leading_names"] = [called(known, members) for members in by_group]
    table["stability"] = found.stability
    if len((traits := attributes.traits(known)).columns):
        table["typical"] = typical(
            traits.drop(columns=list(covariates), errors="ignore"), pool.memberships, links > 0, sides.of(known.index)
        )
    return pd.DataFrame(table, groups)


def rosters(pool: Pool, found: Reliability, links: Int[np.ndarray, "nodes"]) -> list[Int[np.ndarray, "members"]]:
    """The nodes whose main group each one is, with its leading members first."""
    order = np.lexsort((-(pool.memberships.max(axis=1) ** 2) * links, ~(found.confidence >= SURE), found.main))
    return np.split(order, np.searchsorted(found.main[order], np.arange(len(pool.blocks))))[1:]


def called(known: pd.DataFrame, nodes: Int[np.ndarray, "some"]) -> list[str]:
    """The names of some nodes, or the labels of those that have none."""
    labels, names = list(map(str, sides.plain(known.index[nodes]).tolist())), attributes.names(known)
    if names is None:
        return labels
    return np.where(names.isna().to_numpy()[nodes], np.array(labels, object), names.iloc[nodes].astype(object)).tolist()


def summary_text(title: str, groups: pd.DataFrame, found: Reliability, skill: Skill | None) -> str:
    groups = groups.sort_values("size", ascending=False, kind="stable")
    named = found.hold is not Hold.NONE
    sided = "side" in groups
    lines = [
        title,
        textwrap.fill(found.headline(), 100),
        f"{'group':>8} {'   side ' * sided}{'size':>9} {'stability':>10}{'  leading members' * named}",
    ]
    for group, row in groups.head(SHOWN_GROUPS).iterrows():
        held = "" if np.isnan(row["stability"]) else f"{row['stability']:.2f}"
        who = ", ".join(map(str, row.get("leading_names", row["leading_members"])))
        who += f"; {row['typical'][0]}" if row.get("typical") else ""
        side = f"{row['side']:>7} " if sided else ""
        lines.append(f"{group!s:>8} {side}{row['size']:>9,.1f} {held:>10}  {who * named}".rstrip())
    if len(groups) > SHOWN_GROUPS:
        lines.append(f"{'':>8} and {len(groups) - SHOWN_GROUPS} smaller groups")
    if skill is not None:
        lines.append(textwrap.fill(skill.sentence(), 100))
    return "\n".join(lines)
