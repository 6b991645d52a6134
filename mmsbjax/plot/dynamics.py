"""Memberships over time, and how readily nodes follow their neighbours."""

from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mmsbjax.errors import InputError
from mmsbjax.plot import style
from mmsbjax.plot.results import Paths, group_labels, positions, posterior_of, spaced
from mmsbjax.posterior.descriptions import called
from mmsbjax.posterior.dynamic import DynamicPosterior
from mmsbjax.posterior.intervals import tails

SHOWN_NODES, SHOWN_GROUPS = 5, 4
LEAST_PEAK = 0.1  # a node's line for a group is left out if its share never reaches this
# Okabe and Ito's darker colours, where a group's own would not tell lines apart. With the markers, 42 lines differ.
LINE_COLOURS = ["#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00"]
MARKERS, DASHES = "osD^vPX", ["--", ":", "-."]
MARKED_TIMES = 15
RANKED_POINTS = 1000
STACKED_GROUPS = 15


def trajectories(
    result: Any,
    nodes: Any = None,
    *,
    groups: Any = None,
    side: str | None = None,
    level: float | None = 0.9,
    reference: pd.Series | pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Shares over time: of one node in its main groups, or of several nodes in one group.

    Args:
        result: A posterior with time, a filter, or a `DataArray` with dimensions `time`, `node` and `group`.
        nodes: One label or several. By default, the first five of `changes()` or, if it lists none, the best linked.
        groups: One label or, for one node, several. By default that node's main groups or, for several nodes, the
            group in which their shares varied most.
        side: With two modes, "source" or "target". By default, that of the first node.
        level: The probability within each band, or None for no bands. Only CEMMB has them.
        reference: A Series by time, or a DataFrame of them, to compare with. Unless it lies between 0 and 1, it gets
            a scale of its own on the right.
    """
    paths = Paths.of(result)
    if paths.posterior is not None and paths.posterior.timeline is None:
        raise InputError("This fit has no time. Trajectories come from a ParticleFilter, or from CEMMB.")
    chosen, which = paths.choose(nodes, SHOWN_NODES, paths.side_of(side, nodes, groups))
    shares, alone = paths.of_nodes(chosen), len(chosen) == 1
    shown = _telling_groups(shares) if groups is None else positions(paths.groups, groups, "group")
    if len(shown) > 1 and not alone:
        raise InputError("Name one node and several groups, or several nodes and one group.")
    node_names = list(map(style.label, paths.names(chosen)))
    group_names = list(map(style.group_label, paths.groups[shown]))
    bands = None if level is None else _bands(result, level, chosen)

    ax, colours, key = style.axes(ax, 7, 3.4), style.colours(len(paths.groups)), list[Any]()
    times = style.time_axis(ax, paths.times)
    every = -(-len(times) // MARKED_TIMES)
    marks: dict[str, Any] = {
        "markersize": 4,
        "markevery": slice((len(times) - 1) % every, None, every),
        "clip_on": False,
    }
    by_group = alone and len(paths.groups) <= len(style.PALETTE)
    lines, hues = product(range(len(chosen)), shown), cycle(colours[shown] if by_group else LINE_COLOURS)
    for (row, group), colour, marker in zip(lines, hues, cycle(MARKERS)):
        key += ax.plot(times, shares[:, row, group], color=colour, marker=marker, **marks)
        if bands is not None:
            ax.fill_between(times, *bands[:, :, row, group], color=colour, alpha=0.2 if alone else 0.1, linewidth=0)
    ax.set_ylim(0, 1)
    ax.set_ylabel(f"membership of {node_names[0]}" if alone else f"share in {group_names[0]}", **style.literal())
    ax.yaxis.set_major_formatter(style.percent)
    names = group_names if alone else node_names
    if bands is not None:
        key, names = [*key, Patch(color=style.PALE)], [*names, f"{level:.0%} interval"]
    beside = 1.0
    if reference is not None:
        drawn = _draw_reference(ax, reference, paths.times)
        key, names = [*key, *drawn.values()], [*names, *drawn]
        beside = 1.0 if all(line.axes is ax for line in drawn.values()) else 1.14
    style.legend(ax, key, names, bbox_to_anchor=(beside, 1), handlelength=2.6)
    if nodes is None and len(chosen) < len(paths.nodes):
        style.note(ax, f"{len(chosen)} of {len(paths.nodes):,} nodes: {which}.")
    return ax


def group_sizes(result: Any, *, side: str | None = None, ax: Axes | None = None) -> Axes:
    """Each group's summed membership: stacked over time or, for a single time, as bars.

    Args:
        result: A posterior, a filter, or a `DataArray` with dimensions `time`, `node` and `group`.
        side: With two modes, "source" or "target". By default both, the sources first.
    """
    paths = Paths.of(result)
    own = paths.groups_on(paths.side_of(side))
    sizes, count, colours = paths.sizes()[:, own], len(own), style.colours(len(paths.groups))[own]
    ax, split = style.axes(ax, 7, 3.8), paths.split if side is None else None
    if len(sizes) == 1:
        ax.bar(np.arange(count), sizes[0], color=colours)
        style.name_ticks(ax.xaxis, np.arange(count), paths.groups[own], count / 30)
        if split is not None:
            style.mark_sides(ax, [-0.5, split - 0.5, count - 0.5], ["sources", "targets"])
        ax.set_xlabel("group")
    else:
        times = style.time_axis(ax, paths.times)
        shown = np.sort(np.argsort(-sizes.max(axis=0))[:STACKED_GROUPS])
        if len(shown) < count:
            share = style.percent(sizes[-1, shown].sum() / sizes[-1].sum())
            style.note(ax, f"The {len(shown)} largest of {count} groups, which end with {share} of the membership.")
        sizes = sizes[:, shown]
        ax.stackplot(times, sizes.T, colors=colours[shown], edgecolor="white", linewidth=0.6)
        ax.margins(0)
        middles = sizes[-1].cumsum() - sizes[-1] / 2
        names = np.array(group_labels(paths.groups, paths.split))[own[shown]]
        if split is not None:
            ax.plot(times, sizes[:, shown < split].sum(axis=1), color=style.INK, linewidth=1.2)
        style.name_ticks(ax.secondary_yaxis("right").yaxis, middles, names, sizes.sum(axis=1).max() / 22, sizes[-1])
    ax.set_ylabel("size (summed membership)")
    ax.yaxis.set_major_formatter("{x:,.7g}")
    return ax


def susceptibility(result: Any, *, nodes: Any = None, ax: Axes | None = None) -> Axes:
    """How far each node of a CEMMB fit moves towards its neighbours, with intervals, coloured by latest main group.

    Args:
        result: The posterior of a `CEMMB`.
        nodes: By default, all. Beyond 60 they are drawn by rank, without names.
    """
    posterior = posterior_of(result)
    if not isinstance(posterior, DynamicPosterior):
        raise InputError("Only CEMMB has susceptibilities. Fit it with mx.fit(network.snapshots(), mx.CEMMB(groups)).")
    table = posterior.susceptibility
    chosen = np.arange(len(table)) if nodes is None else positions(posterior.nodes, nodes, "node")
    count = len(chosen)
    ranks = spaced(count, RANKED_POINTS)
    chosen = chosen[np.argsort(table["mean"].to_numpy()[chosen])[ranks]]
    table, named = table.iloc[chosen], count <= 60
    main, colours = posterior.pool.memberships[chosen].argmax(axis=1), style.colours(len(posterior.groups))

    ax = style.axes(ax, 5.6, max(0.14 * count + 1, 2.4) if named else 4.4)
    ax.hlines(ranks, table["lower"], table["upper"], colors=colours[main] if named else style.PALE, linewidth=1.2)
    ax.scatter(table["mean"], ranks, s=20 if named else 5, c=colours[main], linewidths=0, zorder=3)
    ax.set(xlim=(0, None), xlabel="susceptibility (mean and 90% interval)")
    if named:
        style.name_ticks(ax.yaxis, ranks, called(posterior.attributes, chosen))
        ax.set_ylim(-1, count)
    else:
        ax.set_ylabel("nodes, by rank")
    if len(colours) <= len(style.PALETTE):
        style.colour_legend(ax, colours, map(style.group_label, posterior.groups))
    if count > len(ranks):
        style.note(ax, f"{len(ranks):,} of {count:,} nodes, evenly spaced by rank.")
    return ax


def _telling_groups(shares: Float[np.ndarray, "times nodes groups"]) -> np.ndarray:
    peaks = np.fmax.reduce(shares, axis=0)
    if len(peaks) > 1:
        return np.nansum(peaks - np.fmin.reduce(shares, axis=0), axis=0).argmax(keepdims=True)
    ranked = np.argsort(-peaks[0] - shares[-1, 0])  # the latest counts twice, so the present main group is shown
    return np.sort(ranked[: np.clip((peaks >= LEAST_PEAK).sum(), 1, SHOWN_GROUPS)])


def _bands(result: Any, level: float, nodes: np.ndarray) -> Float[np.ndarray, "2 times nodes groups"] | None:
    tails(level)
    if not isinstance(result, DynamicPosterior):
        return None
    try:
        intervals = result.trajectory_intervals(level)
    except InputError:  # the fit has too few draws for this level, or no chains
        return None
    return np.stack([intervals[end].to_numpy()[:, nodes] for end in ("lower", "upper")])


def _draw_reference(ax: Axes, reference: Any, times: pd.Index) -> dict[str, Line2D]:
    if not isinstance(reference, pd.Series | pd.DataFrame):
        raise InputError("reference must be a pandas Series indexed by time, or a DataFrame of such columns.")
    table = reference.to_frame(reference.name or "reference") if reference.ndim == 1 else reference
    dated = isinstance(times, pd.DatetimeIndex)
    if isinstance(table.index, pd.DatetimeIndex) != dated or not (dated or pd.api.types.is_numeric_dtype(table.index)):
        raise InputError(
            f"The index of reference must hold {'dates' if dated else 'numbers'}, as the result's times do."
        )
    table, scale = table.sort_index(), ax
    if ((table < 0) | (table > 1)).any(axis=None):
        scale = ax.twinx()
        scale.spines["top"].set_visible(False)
        scale.set_ylabel("reference")
    return {
        style.label(name): scale.plot(column.index, column, color=style.INK, ls=dash, lw=1, marker="x", ms=4)[0]
        for (name, column), dash in zip(table.items(), cycle(DASHES))
    }
