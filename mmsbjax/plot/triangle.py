"""Memberships as points and paths in a triangle."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from xarray import DataArray

from mmsbjax.errors import InputError
from mmsbjax.inference.alignment import ALIGNED_ROWS, matching_order
from mmsbjax.network.sides import SIDES
from mmsbjax.plot import style
from mmsbjax.plot.results import AXES, Paths, members_of, positions, spaced

CORNERS = np.array([[0, 0], [1, 0], [0.5, 3**0.5 / 2]])
SHOWN_PATHS, NAMED_PATHS, SHOWN_POINTS = 5, 12, 3000
LINE = 0.045  # the height of a name
BELONGING = 0.5  # of a node's membership must be in three chosen groups, for its place among them to mean much


def simplex(
    result: Any,
    *,
    nodes: Any = None,
    groups: Any = None,
    side: str | None = None,
    truth: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each node's path between three groups, from a ring to a dot. A fit with no time gives a dot for each node.

    Args:
        result: A posterior, a filter, or a `DataArray` with dimensions `time`, `node` and `group`.
        nodes: By default, the first five of `changes()` or, if it lists none, the best linked.
        groups: Three groups for the corners, or two, with all the others in the third corner.
        side: With two modes, "source" or "target". By default the sources, if they have three groups.
        truth: True paths, drawn dashed: a `DataArray`, or an array in the order of the result's times and nodes.
            Its groups are matched to the result's, whose numbering is arbitrary.
    """
    paths = Paths.of(result)
    shown_side = paths.side_of(side, nodes, groups)
    if paths.split is not None and shown_side is None:
        shown_side = int(paths.split < 3)
    if len(own := paths.groups_on(shown_side)) < 3:
        where = " on the side that it shows" * (shown_side is not None)
        raise InputError(f"A triangle needs three groups or more{where}. Use plot.trajectories or plot.memberships.")
    candidates = paths.nodes_on(shown_side)
    moving = len(paths.frames) > 1
    if moving or nodes is not None:
        chosen, which = paths.choose(nodes, SHOWN_PATHS, shown_side)
    else:
        chosen = np.arange(len(paths.nodes)) if paths.posterior is None else members_of(paths.posterior)
        chosen = chosen[candidates[chosen]]
    corners = _corner_groups(paths, chosen, groups, own)
    apart = len(corners) == 3 < len(own)
    if nodes is None and not moving:
        chosen = chosen[paths.frames[0][:, corners].sum(axis=1) >= BELONGING] if apart else chosen
        chosen = chosen[spaced(len(chosen), SHOWN_POINTS)]
    shares = paths.of_nodes(chosen)
    true_shares = None if truth is None else _matched(truth, paths).of_nodes(chosen)

    ax = style.bare(style.axes(ax, 5.6, 4.6))
    _draw_triangle(ax, paths, corners)
    # Paths often end close together, so they are coloured and named where they start.
    starts = shares[np.isfinite(shares[..., 0]).argmax(axis=0), np.arange(len(chosen))]
    main = starts.argmax(axis=1)
    colours = np.where(np.isin(main, corners)[:, None], style.colours(len(paths.groups))[main], to_rgba(style.MUTED))
    places, first = _project(shares, corners), _project(starts[None], corners)[:, 0]
    if moving:
        ax.add_collection(LineCollection(list(places), colors=colours, linewidths=1.6, label="estimate"))
        style.dots(ax, first, s=22, facecolors="white", edgecolors=colours, linewidths=1.2, zorder=3)
    few = len(chosen) <= 200
    style.dots(ax, places[:, -1], s=30 if few else 6, c=colours, zorder=4, rasterized=not few)
    key = {"start": Line2D([], [], marker="o", mfc="white", ls=""), "end": Line2D([], [], marker="o", ls="")}
    key = key if moving else {}
    if true_shares is not None:
        true_places = _project(true_shares, corners)
        ax.add_collection(LineCollection(list(true_places), colors=colours, linewidths=1, ls="--", label="truth"))
        style.dots(ax, true_places[:, -1], s=24, c=colours, marker="x", linewidths=1, zorder=3)
        key |= {"estimate": Line2D([], []), "truth": Line2D([], [], ls="--", lw=1, marker="x")}
    if key:
        for handle in key.values():
            handle.set_color(style.MUTED)
        style.legend(ax, list(key.values()), list(key), loc="upper right")
    if len(chosen) <= (NAMED_PATHS if moving else style.NAMED_NODES):
        _name_points(ax, first, paths.names(chosen))

    notes = ["Shares among these three groups alone."] * apart
    if nodes is None and len(chosen) < (count := len(paths.nodes) if moving else candidates.sum()):
        which = (
            which if moving else "a sample" if len(chosen) == SHOWN_POINTS else "all" if apart else "those with a link"
        )
        among = " of those mainly in them" * (apart and not moving)
        kind = "node" if moving or shown_side is None else SIDES[shown_side]
        notes.append(f"{len(chosen):,} of {count:,} {kind}s: {which}{among}.")
    elif nodes is None and shown_side is not None:
        notes.append(f"The {SIDES[shown_side]}s.")
    if notes:
        style.note(ax, "\n".join(notes))
    return ax


def _corner_groups(
    paths: Paths, nodes: Int[np.ndarray, "chosen"], groups: Any, own: Int[np.ndarray, "own"]
) -> np.ndarray:
    if groups is None:
        held = np.nansum(paths.of_nodes(nodes[spaced(len(nodes), SHOWN_POINTS)]), axis=(0, 1))
        fullest = np.argsort(-held.take(own))[:2]
        return own if len(own) == 3 else np.sort(own.take(fullest))
    corners = positions(paths.groups, groups, "group")
    if len(set(corners)) != len(corners) or len(corners) not in (2, 3):
        raise InputError(f"Name two or three different groups for the corners, not {groups!r}.")
    return corners


def _project(
    shares: Float[np.ndarray, "times nodes groups"], corners: Int[np.ndarray, "corners"]
) -> Float[np.ndarray, "nodes times 2"]:
    parts = shares[..., corners]
    if len(corners) == 2:
        parts = np.dstack([parts, 1 - parts.sum(axis=-1)])
    parts = parts + 1e-12
    return (parts / parts.sum(axis=-1, keepdims=True) @ CORNERS).swapaxes(0, 1)


def _matched(truth: Any, paths: Paths) -> Paths:
    """The true paths, with nodes and groups in the order of `paths`."""
    if isinstance(truth, DataArray):
        given = Paths.of(truth)
        named = AXES[1] in truth.coords
        truth = given.of_nodes(positions(given.nodes, paths.nodes, "true node")) if named else given.frames
    truth, shape = np.asarray(truth), (len(paths.frames), len(paths.nodes), len(paths.groups))
    truth = truth[None] if truth.ndim == 2 else truth
    if truth.shape != shape:
        raise InputError(f"truth has shape {truth.shape}, and needs {shape}: times by nodes by groups.")
    some = spaced(len(paths.nodes), ALIGNED_ROWS // len(truth) + 1)
    true, found = (np.nan_to_num(part).reshape(-1, shape[2]) for part in (truth[:, some], paths.of_nodes(some)))
    return Paths(paths.times, paths.nodes, paths.groups, list(truth[..., matching_order(true, found, paths.split)]))


def _name_points(ax: Axes, places: Float[np.ndarray, "points 2"], names: Any) -> None:
    """Names go on the outer side of their points, on threads. Crowded ones slide away from the nearest corner."""
    taken = np.empty((0, 2))
    for at in np.argsort(-np.abs(places[:, 1] - 0.43))[: np.isfinite(places[:, 1]).sum()]:
        side = -1 if places[at, 0] < 0.5 else 1
        spot, slide = places[at] + (0.04 * side, 0), (0.6 * side, -1) if places[at, 1] > 0.43 else (0, 1)
        while (np.abs(taken - spot) < (0.2, LINE)).all(axis=1)[(taken[:, 0] < 0.5) == (side < 0)].any():
            spot = spot + np.multiply(slide, LINE / 4)
        taken = np.vstack([taken, spot])
        ax.plot(*np.transpose([places[at], spot]), color=style.MUTED, linewidth=0.4)
        style.tag(
            ax, style.label(names[at]), spot, ha="right" if side < 0 else "left", fontsize="x-small", in_layout=True
        )


def _draw_triangle(ax: Axes, paths: Paths, corners: Int[np.ndarray, "corners"]) -> None:
    grid = [
        share * CORNERS[corner] + (1 - share) * np.delete(CORNERS, corner, axis=0)
        for corner in range(3)
        for share in (0.25, 0.5, 0.75)
    ]
    ax.add_collection(LineCollection(grid, colors=style.PALE, linewidths=0.5, zorder=0))
    ax.fill(*CORNERS.T, fill=False, edgecolor=style.MUTED, linewidth=0.8, zorder=0)
    names = [*map(style.group_label, paths.groups[corners]), "other groups"]
    colours = [*style.colours(len(paths.groups))[corners], style.MUTED]
    for corner, name, colour, rise in zip(CORNERS, names, colours, (-18, -18, 18), strict=False):
        box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": colour, "linewidth": 2}
        style.write(ax, name, corner, (0, rise), bbox=box)
    ax.set(aspect="equal", xlim=(-0.15, 1.15), ylim=(-0.12, 0.98))
