"""How well a fit did: the filter's history, the choice of K, and calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy.special import betaincinv

from mmsbjax.errors import InputError, require_count
from mmsbjax.evaluation.selection import NOISE, GroupChoice
from mmsbjax.plot import style
from mmsbjax.tracking import ParticleFilter

MEANINGS = {"log_score": "log score", "ess": "effective\nparticles", "new_nodes": "new nodes"}
FROM_ZERO = ("links", "new_nodes", "ess", "discarded", "active_nodes")
LEAST_PROBABILITY = 1e-9


def history(
    tracker: Any, columns: str | Sequence[str] = ("log_score", "shift", "ess"), *, ax: Axes | None = None
) -> Axes:
    """Columns of a filter's `history` over time. Several are stacked as panels, which are `ax.child_axes`.

    Args:
        tracker: A `ParticleFilter`, or its `history`.
        columns: One name or several.
    """
    table = tracker.history if isinstance(tracker, ParticleFilter) else tracker
    columns = [columns] if isinstance(columns, str) else list(columns)
    if not isinstance(table, pd.DataFrame) or "time" not in table:
        raise InputError(f"Expected a ParticleFilter or its history, not a {type(tracker).__name__}.")
    if not columns or not set(columns) <= set(table.columns):
        raise InputError(f"Choose columns among {', '.join(table.columns.drop('time'))}, not {columns}.")
    if table.empty:
        raise InputError("The filter has seen no interval yet. Call update first.")
    ax = style.axes(ax, 7, 1.2 + 1.2 * len(columns))
    panels, height = [ax], 1 / len(columns)
    if len(columns) > 1:
        ax.set_axis_off()
        panels = [ax.inset_axes((0, row * height, 1, 0.85 * height)) for row in reversed(range(len(columns)))]
    for panel, column in zip(panels, columns, strict=True):
        times = style.time_axis(style.axes(panel), pd.Index(table["time"]))
        panel.plot(
            times,
            table[column],
            color=style.INK,
            linewidth=1,
            marker="o",
            ms=3 if len(times) < 80 else 1,
            clip_on=False,
        )
        panel.set_ylabel(MEANINGS.get(column, column.replace("_", " ")))
        panel.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
        if column == "shift":
            panel.axhline(0, color=style.PALE, zorder=0)
        if column in FROM_ZERO:
            panel.set_ylim(0, 1.1 * np.fmax(table[column].max(), 1))
        if panel is not panels[-1]:
            panel.set_xlabel("")
            panel.tick_params(labelbottom=False)
    return ax


def selection(choice: Any, *, ax: Axes | None = None) -> Axes:
    """Held-out log-likelihood against the number of groups, with standard errors, from `select_groups`."""
    if not isinstance(choice, GroupChoice):
        raise InputError(f"Expected the result of mx.select_groups, not a {type(choice).__name__}.")
    if choice.table["log_likelihood"].isna().all():
        raise InputError("The network had too few links to hold any out, so there are no scores to draw.")
    table, ax = choice.table.sort_index(), style.axes(ax, 5.6, 3.4)
    groups, scores = table.index.to_numpy(), table["log_likelihood"]
    best = ax.axhline(scores.max(), color=style.MUTED, linestyle="--", linewidth=0.8)
    bars = ax.errorbar(groups, scores, NOISE * table["standard_error"], color=style.INK, marker="o", ms=4, lw=1)
    ring = ax.scatter([choice.best], [scores[choice.best]], s=170, facecolors="none", edgecolors=style.INK, lw=1.5)
    if groups[-1] > 8 * groups[0]:
        ax.set_xscale("log")
    ax.set_xticks(groups, [str(count) for count in groups], fontsize="small")
    ax.minorticks_off()
    ax.margins(0.07, 0.1)
    ax.set(xlabel="number of groups", ylabel="held-out log-likelihood")
    names = [f"chosen: {choice.best}", "highest", f"{NOISE:g} standard errors of the gap"]
    style.legend(
        ax,
        [ring, best, bars],
        names,
        loc="lower right" if scores.iloc[0] < scores.iloc[-1] else "lower left",
        bbox_to_anchor=None,
        markerscale=0.8,
    )
    return ax


def calibration(probabilities: Any, outcomes: Any, *, bins: int = 12, ax: Axes | None = None) -> Axes:
    """How often links occurred, against how likely they were said to be, with exact 90% binomial intervals.

    Args:
        probabilities: From `predict`, for pairs that the fit did not see and that were not chosen by their outcome.
        outcomes: Whether each pair was linked.
        bins: How many bins. They are logarithmic if most probabilities are below 5%.
    """
    chance, linked = np.asarray(probabilities, float), np.asarray(outcomes, float)
    if chance.ndim != 1 or chance.shape != linked.shape or not len(chance):
        raise InputError(f"Give one outcome for each probability, not shapes {chance.shape} and {linked.shape}.")
    if not (((chance >= 0) & (chance <= 1)).all() and ((linked == 0) | (linked == 1)).all()):
        raise InputError(
            "Probabilities must lie between 0 and 1, and outcomes be true or false. Give them in that order."
        )
    bins, rare = require_count(bins, "bins"), np.median(chance) < 0.05
    # Below one expected link in all the pairs, bins would have nothing to show.
    least = min(max(chance.min(), 1 / len(chance), LEAST_PROBABILITY), 0.01)
    edges = np.geomspace(least, 1, bins + 1) if rare else np.linspace(0, 1, bins + 1)
    at = np.searchsorted(edges[1:-1], chance)
    pairs, expected, links = (np.bincount(at, weights)[np.bincount(at) > 0] for weights in (None, chance, linked))
    said, seen = expected / pairs, links / pairs
    lower = np.where(links > 0, betaincinv(links, pairs - links + 1, 0.05), 0)
    upper = np.where(links < pairs, betaincinv(links + 1, pairs - links, 0.95), 1)

    ax = style.axes(ax, 4.6, 4.4)
    floor = max(min(said.min(), upper.min(), seen[links > 0].min(initial=1)) / 3, LEAST_PROBABILITY) if rare else 0
    said = np.maximum(said, floor)
    diagonal = ax.plot([floor, 1], [floor, 1], color=style.MUTED, linestyle="--", linewidth=0.8)[0]
    bars = ax.vlines(said, np.maximum(lower, floor), upper, color=style.INK, linewidth=1)
    ax.plot(said[seen >= floor], seen[seen >= floor], "o", color=style.INK, markersize=4, clip_on=False)
    key = {"perfect": diagonal, "90% interval": bars}
    if (seen < floor).any():
        none = said[seen < floor]
        key["no link"] = ax.plot(none, np.full(len(none), floor), "v", color=style.INK, ms=5, clip_on=False)[0]
    if rare:
        ax.set(xscale="log", yscale="log")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.percent)
        axis.set_tick_params(labelsize="small")
        if rare:
            style.log_percent(axis, floor, 1)
    ax.set(xlim=(floor, 1), ylim=(floor, 1), aspect="equal")
    ax.set(xlabel="predicted probability", ylabel="share of pairs that were linked")
    style.legend(ax, list(key.values()), list(key), bbox_to_anchor=(0, 1))
    style.note(ax, f"{len(chance):,} pairs, of which {int(linked.sum()):,} were linked.")
    return ax
