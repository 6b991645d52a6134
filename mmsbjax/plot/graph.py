"""The network, drawn with its nodes' memberships."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from mmsbjax.errors import InputError, require_count
from mmsbjax.network import sides
from mmsbjax.network.pairs import count_links, find, key_ends
from mmsbjax.plot import style
from mmsbjax.plot.layout import Places, apart, arrange, ties
from mmsbjax.plot.results import group_labels, members_of, posterior_of, spaced
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.descriptions import called
from mmsbjax.prediction.leaders import largest

PIES = 200  # up to this many nodes, each is a pie
SHOWN_NODES, SHOWN_LINKS = 5000, 2500
LEAST_SLICE = 0.03
NAMED_GROUPS = 120
LONG_NAME, ROOM_FOR_NAMES = 8, 1.7  # with names of more letters, the nodes keep so many times further apart
MOST_NAMES, TRIED_NAMES = 20, 200
LETTER, CLEARANCE = 0.012, 0.08  # as shares of the picture's width
SHAPES = "os"  # of sources, and of targets
SQUARE = np.pi / 4  # the area of a square's marker that looks as large as a circle's


def network(result: Any, *, layout: Any = None, seed: int = 0, ax: Axes | None = None) -> Axes:
    """The nodes as pies of their memberships or, beyond 200, as dots. Only the links decide where they lie.

    With two modes, the sources are circles and the targets are squares.

    Args:
        result: A posterior or a filter.
        layout: A mapping from each node to its (x, y), such as a networkx layout. If both sides have a label, the keys
            are (side, label).
        seed: Another gives another arrangement.
    """
    posterior, seed = posterior_of(result), require_count(seed, "seed", 0)
    links, groups, members = posterior.observed.links, posterior.groups, members_of(posterior)
    degree, large = count_links(links, len(posterior.nodes)), len(members) > PIES
    shown = members[largest(degree[members], SHOWN_NODES)]
    names = called(posterior.attributes, shown)
    if layout is not None:
        places = _given_places(layout, posterior.nodes[shown])
    else:
        places = arrange(ties(links, shown, degree), seed)
        room = ROOM_FOR_NAMES if len(shown) <= style.NAMED_NODES and max(map(len, names)) > LONG_NAME else 1
        places = places if large else apart(places, room * min(1.1 / len(shown) ** 0.5, 0.3))
    ends = np.stack([find(shown, end) for end in key_ends(links)], axis=1)
    ends = ends[(ends >= 0).all(axis=1)]
    ends = ends[spaced(len(ends), SHOWN_LINKS)]
    shares, squares = posterior.pool.memberships[shown], ~sides.ends(posterior.observed.sides, len(degree))[0, shown]
    main, weight = shares.argmax(axis=1), np.sqrt((degree[shown] + 1) / (degree[shown].mean() + 1)).clip(0.5, 3)

    ax, colours = style.bare(style.axes(ax, 6.6, 6)), style.colours(len(groups))
    alpha = float(np.clip(5 / np.sqrt(len(ends) + 1), 0.08, 0.5))
    threads = LineCollection(list(places[ends]), colors=style.MUTED, linewidths=0.4 if large else 0.7, alpha=alpha)
    ax.add_collection(threads).set(zorder=0, rasterized=len(ends) > 500)
    if large:
        areas = weight * np.clip(10_000 / len(shown), 3, 20)
        _draw_shapes(ax, places, squares, areas, colours[main], rasterized=True)
        radii = np.sqrt(areas) / 2
    else:
        radii = np.sqrt(weight) * min(60 / len(shown) ** 0.5, 12)
        _draw_pies(ax, places, squares, shares, radii)
    repeats, notes = len(groups) > len(style.PALETTE), []
    if len(shown) > style.NAMED_NODES and repeats:
        _name_groups(ax, places, main, groups)
    else:
        named = _named(places, degree[shown], names)
        if len(named) < len(shown):  # or it would be unclear whose name it is
            clear, areas = np.zeros((len(named), 4)), (2 * radii[named] + 2) ** 2
            _draw_shapes(ax, places[named], squares[named], areas, clear, edgecolors=style.INK, linewidths=1)
        for node in named:
            text = style.label(names[node]) + f" ({style.group_label(groups[main[node]])})" * repeats
            style.tag(ax, text, places[node], offset=(0, -radii[node] - 6), fontsize="x-small")
    _draw_key(ax, posterior)
    middle, spans = (places.max(axis=0) + places.min(axis=0)) / 2, np.ptp(places, axis=0)
    reach = np.maximum(spans, spans.max() / 2 or 1) * (0.52 if large else 0.58)
    low, high = middle - reach, middle + reach
    ax.set(aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if len(shown) < len(members):
        notes.append(f"The {len(shown):,} best linked of {len(members):,} nodes.")
    if len(ends) < len(links):
        notes.append(f"A sample of {len(ends):,} of {len(links):,} links.")
    if isolated := len(posterior.nodes) - len(members):
        notes.append(f"Without the {isolated:,} nodes that have no link.")
    if notes:
        style.note(ax, "\n".join(notes))
    return ax


def _named(places: Places, degree: Int[np.ndarray, "nodes"], names: list[str]) -> list[int]:
    """All of a few nodes. Of more, the best linked whose names keep clear of each other."""
    if len(places) <= style.NAMED_NODES:
        return list(range(len(places)))
    chosen: list[int] = []
    places = places / (np.ptp(places, axis=0).max() or 1)
    for node in np.argsort(-degree, kind="stable")[:TRIED_NAMES]:
        widths = [LETTER * (len(style.label(names[node])) + len(style.label(names[other]))) / 2 for other in chosen]
        across, down = np.abs(places[chosen] - places[node]).T
        if ((across > np.add(widths, CLEARANCE)) | (down > CLEARANCE)).all():
            chosen.append(node)
    return chosen[:MOST_NAMES]


def _name_groups(ax: Axes, places: Places, main: Int[np.ndarray, "nodes"], groups: Any) -> None:
    sizes, colours = np.bincount(main, minlength=len(groups)), style.colours(len(groups))
    for group in np.argsort(-sizes)[: min(NAMED_GROUPS, np.count_nonzero(sizes))]:
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": colours[group], "linewidth": 1.2}
        size = "small" if len(groups) <= 40 else "xx-small"
        style.tag(ax, style.label(groups[group]), np.median(places[main == group], axis=0), fontsize=size, bbox=box)


def _draw_key(ax: Axes, posterior: Posterior) -> None:
    groups, split = posterior.groups, posterior.pool.split
    colours, names = style.colours(len(groups)), group_labels(groups, split)
    if split is None:
        if len(groups) <= len(style.PALETTE):
            style.colour_legend(ax, colours, names)
        return
    if len(groups) <= len(style.PALETTE):
        shapes = SHAPES[0] * split + SHAPES[1] * (len(groups) - split)
    else:
        colours, names, shapes = to_rgba_array([style.MUTED] * 2), ["sources", "targets"], SHAPES
    marks = [
        Line2D([], [], color=colour, marker=shape, ms=8, ls="") for colour, shape in zip(colours, shapes, strict=True)
    ]
    style.legend(ax, marks, names)


def _given_places(layout: Any, nodes: Any) -> Places:
    if sides.of(nodes) is not None and isinstance(layout, Mapping) and nodes[0] not in layout:
        nodes = sides.plain(nodes)
        if nodes.has_duplicates:
            raise InputError("The sides share labels, so layout must map each (side, label) to its (x, y).")
    try:
        return np.array([layout[node] for node in nodes], float).reshape(len(nodes), 2)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"layout must map every node to its (x, y), and fails with {error!r}.") from None


def _draw_shapes(
    ax: Axes, places: Places, squares: Bool[np.ndarray, "nodes"], areas: np.ndarray, colours: np.ndarray, **how: Any
) -> None:
    for shape, own, scale in (SHAPES[0], ~squares, 1), (SHAPES[1], squares, SQUARE):
        if own.any():
            style.dots(ax, places[own], s=scale * areas[own], c=colours[own], marker=shape, **how)


def _square_wedge(start: float, stop: float) -> Path:
    """A slice of a square as large as the unit circle, between two angles in degrees."""
    turns = np.radians([start, *(corner for corner in range(45, 360, 90) if start < corner < stop), stop])
    rim = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    rim *= SQUARE**0.5 / np.abs(rim).max(axis=1, keepdims=True)
    return Path([(0, 0), *rim, (0, 0)], closed=True)


def _draw_pies(
    ax: Axes,
    places: Places,
    squares: Bool[np.ndarray, "nodes"],
    shares: Float[np.ndarray, "nodes groups"],
    radii: np.ndarray,
) -> None:
    """Radii are in points. Slices too thin to see are left grey."""
    _draw_shapes(ax, places, squares, (2 * radii + 1) ** 2, to_rgba_array([style.PALE] * len(places)))
    visible = np.where(shares >= LEAST_SLICE, shares, 0)
    node, group = np.nonzero(visible)
    stops = 360 * visible.cumsum(axis=1)[node, group]
    slices = [
        (_square_wedge if square else Path.wedge)(stop - 360 * share, stop)
        for square, stop, share in zip(squares[node], stops, visible[node, group], strict=True)
    ]
    pies = PathCollection(slices, radii[node] ** 2, offsets=places[node], offset_transform=ax.transData, linewidths=0)
    pies.set(facecolor=style.colours(shares.shape[1])[group], transform=IdentityTransform())
    ax.add_collection(pies, autolim=False)
