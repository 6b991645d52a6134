"""How the nodes' attributes bear on their groups."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mmsbjax.models.covariates import PER_SD
from mmsbjax.network.sides import SIDES
from mmsbjax.plot import style
from mmsbjax.plot.results import group_labels, posterior_of
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.coefficients import LEVEL

SHOWN_VALUES = 60
SHOWN_INTERVALS = 60  # beyond this, each value has one
BAND = "#F4F4F4"


def coefficients(result: Any, *, ax: Axes | None = None) -> Axes:
    """The effect of each covariate's values on each group, with 90% intervals.

    Beyond 60 intervals or ten groups, a value has an interval only for the group that it favours most.
    """
    posterior = posterior_of(result)
    table = _by_row(posterior)
    values, detailed = table["row"].max() + 1, _is_detailed(table, posterior)
    if values > SHOWN_VALUES:
        kept = np.sort(table.groupby("row")["certainty"].max().nlargest(SHOWN_VALUES).index)
        table = table[table["row"].isin(kept)].assign(row=lambda rows: kept.searchsorted(rows["row"]))
    rows, colours = table.groupby("row"), style.colours(len(posterior.groups))
    ax = style.axes(ax, 6.4, height_of(posterior))
    if detailed:
        shown = table
        heights = table["row"] + 0.8 * ((rows.cumcount() + 0.5) / rows["row"].transform("size") - 0.5)
    else:
        shown = table.loc[rows["mean"].idxmax()]
        heights, others = shown["row"], table.drop(shown.index)
        ax.scatter(others["mean"], others["row"], s=9, color=style.MUTED, alpha=0.35, linewidths=0)
    ax.hlines(heights, shown["lower"], shown["upper"], colors=colours[shown["position"]], linewidth=1.5, zorder=3)
    ax.scatter(shown["mean"], heights, s=24, c=colours[shown["position"]], linewidths=0, zorder=4)
    ax.axvline(0, color=style.MUTED, linewidth=0.8, zorder=1)
    for row in range(0, len(rows), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=BAND, linewidth=0, zorder=0)
    names = rows["name"].first()
    ax.set_yticks(names.index, names, fontsize="small" if len(names) <= 20 else "x-small", **style.literal())
    ax.tick_params("y", length=0)
    has_intervals = bool(table["lower"].count())
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="coefficient" + f" (mean and {LEVEL:.0%} interval)" * has_intervals)
    notes = ["At 0.7 a group's share is twice the average node's, and at -0.7 it is half."]
    if detailed:
        drawn = np.unique(table["position"])
        style.colour_legend(ax, colours[drawn], np.array(group_labels(posterior.groups, posterior.pool.split))[drawn])
    else:
        favoured = list(map(style.group_label, posterior.groups[shown["position"]]))
        style.name_ticks(ax.secondary_yaxis("right").yaxis, heights.to_numpy(), favoured)
        notes.append("Each value's most favoured group is named; grey dots are the others.")
    if values > SHOWN_VALUES:
        notes.append(f"The {SHOWN_VALUES} of {values:,} values whose effects are clearest.")
    style.note(ax, "\n".join(notes))
    return ax


def height_of(posterior: Posterior) -> float:
    """The inches that `coefficients` needs."""
    table = _by_row(posterior)
    values = min(table["row"].max() + 1, SHOWN_VALUES)
    return 1.3 + max(0.16 * values + 0.09 * len(table) * _is_detailed(table, posterior), 1.2)


def _is_detailed(table: pd.DataFrame, posterior: Posterior) -> bool:
    return len(table) <= SHOWN_INTERVALS and len(posterior.groups) <= len(style.PALETTE)


def _by_row(posterior: Posterior) -> pd.DataFrame:
    """The coefficients, with each one's `row` in the picture, that row's `name`, and its group's `position`."""
    table = posterior.coefficients.reset_index()
    table["position"] = posterior.groups.get_indexer(table["group"])
    side = table["position"] >= (posterior.pool.split or len(posterior.groups))
    table["row"] = table.groupby([side, "attribute", "value"], sort=False).ngroup()
    joint = np.where(table["value"] == PER_SD, " ", " = ")
    table["name"] = table["attribute"].map(style.label) + joint + table["value"].map(style.label)
    if side.any() and not side.all():
        table["name"] += np.array([f" ({name}s)" for name in SIDES])[side.astype(int)]
    return table.assign(certainty=table["mean"].abs() / table["sd"].fillna(1))
