"""Which groups and which nodes link, as tables whose rows send. With two modes, those are sources by targets."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.ticker import FuncFormatter

from mmsbjax.network import sides
from mmsbjax.network.pairs import count_links, key_ends
from mmsbjax.plot import style
from mmsbjax.plot.results import posterior_of
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.descriptions import called

CELLS = 250  # beyond this many nodes, neighbours in a picture are pooled
NUMBERED_BLOCKS, ROW_LETTERS = 10, 50  # beyond these, figures do not fit in the cells
DARKEST_RATIO = 1e4  # the span of a logarithmic colour scale
NEARLY_SURE = 0.9
FLATTEST = 0.7  # the least ratio of a table's sides, unless the shorter needs more room for its names
GREYS = ListedColormap(mpl.colormaps["Greys"](np.linspace(0.04, 0.95, 256)))


class _Bands(NamedTuple):
    """The groups along one axis."""

    groups: Int[np.ndarray, "groups"]
    edges: Int[np.ndarray, "groups+1"]


def blocks(result: Any, *, ax: Axes | None = None) -> Axes:
    """The probability of a link from a typical member of the row's group to one of the column's.

    A weighted fit shows the expected weight instead, if some groups are nearly sure to link.
    """
    posterior = posterior_of(result)
    weights, ax = shows_weights(posterior), style.axes(ax, 6, 4.8)
    table = (posterior.block_weights if weights else posterior.blocks).to_numpy()
    text = _amount if weights else style.percent
    norm = _shade(ax, table, table.shape, "expected weight" if weights else "probability of a link", False, text)
    _mark_groups(ax, posterior, *(_Bands(own, np.arange(len(own) + 1)) for own in _groups_by_end(posterior)))
    if max(table.shape) <= NUMBERED_BLOCKS:
        _write_cells(ax, table, norm, text)
    ends = ("sending group", "receiving group") if posterior.observed.directed else ("group", "group")
    rows, columns = ("sources' group", "targets' group") if posterior.two_mode else ends
    ax.set(xlabel=columns, ylabel=rows)
    return ax


def adjacency(result: Any, *, ax: Axes | None = None) -> Axes:
    """Every link as a mark, with the nodes sorted by main group and then by their number of links."""
    posterior = posterior_of(result)
    observed, count, main = posterior.observed, len(posterior.nodes), posterior.reliability.main
    order = np.argsort(main + 1 / (2 + count_links(observed.links, count)))
    rows, columns = (order[own[order]] for own in sides.ends(observed.sides, count))
    links, pairs = _count_in_cells(posterior, rows, columns)

    ax, shape = style.axes(ax, 6.6, 5.4), (len(rows), len(columns))
    if is_pooled(posterior):
        _shade(ax, links / np.maximum(pairs, 1), shape, "share of pairs that are linked", white_zeros=True)
        down, across = np.ceil(np.divide(shape, links.shape))
        by_side = f"up to {down:,.0f} to a row and {across:,.0f} to a column"
        pooled = by_side if posterior.two_mode else f"about {count / CELLS:,.0f} to a row and a column"
        style.note(ax, f"{count:,} nodes, pooled {pooled}.")
    else:
        unknown = observed.is_unobserved(rows.repeat(len(columns)), np.tile(columns, len(rows))).reshape(shape)
        shades = ListedColormap(["white", style.PALE, style.INK])
        extent = (0, len(columns), len(rows), 0)
        ax.imshow(np.where(unknown, 1, 2 * links), cmap=shades, vmin=0, vmax=2, extent=extent, interpolation="nearest")
        if unknown.any():
            style.note(ax, "Grey pairs were not observed.")
    bands = [
        _Bands(own, np.searchsorted(main[nodes], [*own, own[-1] + 1]))
        for own, nodes in zip(_groups_by_end(posterior), (rows, columns), strict=True)
    ]
    _mark_groups(ax, posterior, *bands)
    _outline_blocks(ax, posterior, *bands)
    for axis, nodes in (ax.yaxis, rows), (ax.xaxis, columns):
        if len(nodes) <= style.NAMED_NODES:
            style.name_ticks(axis, np.arange(len(nodes)) + 0.5, called(posterior.attributes, nodes))
    ends = sides.SIDES if posterior.two_mode else ("sender", "receiver") if observed.directed else ("node", "node")
    ax.set(xlabel=f"{ends[1]}, by main group", ylabel=f"{ends[0]}, by main group")
    return ax


def shows_weights(posterior: Posterior) -> bool:
    """Whether `blocks` does."""
    return posterior.weighted and posterior.pool.blocks.max() > NEARLY_SURE


def _amount(value: float, _position: Any = None) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def is_pooled(posterior: Posterior) -> bool:
    """Whether `adjacency` has several nodes to a row or a column."""
    return bool(sides.ends(posterior.observed.sides, len(posterior.nodes)).sum(axis=1).max() > CELLS)


def _groups_by_end(posterior: Posterior) -> tuple[Int[np.ndarray, "sending"], Int[np.ndarray, "receiving"]]:
    groups, split = np.arange(len(posterior.groups)), posterior.pool.split
    return groups[:split], groups[split:]


def _count_in_cells(
    posterior: Posterior, rows: Int[np.ndarray, "senders"], columns: Int[np.ndarray, "receivers"]
) -> tuple[Int[np.ndarray, "down across"], Int[np.ndarray, "down across"]]:
    """The links and the pairs in each cell, with the nodes in this order."""
    down, across = min(len(rows), CELLS), min(len(columns), CELLS)
    cell = np.empty(len(posterior.nodes), np.int32)
    cell[rows] = np.arange(len(rows)) * down // len(rows)
    cell[columns] = np.arange(len(columns)) * across // len(columns)
    source, target = key_ends(posterior.observed.links)
    links = np.bincount(cell[source] * across + cell[target], minlength=down * across).reshape(down, across)
    heights, widths = np.bincount(cell[rows]), np.bincount(cell[columns])
    pairs = np.outer(heights, widths) - (0 if posterior.two_mode else np.diag(heights))
    return links if posterior.observed.directed else links + links.T, pairs


def _outline_blocks(ax: Axes, posterior: Posterior, rows: _Bands, columns: _Bands) -> None:
    """Each group's own square or, since two modes have none, lines between the groups."""
    if posterior.two_mode:
        ax.hlines(rows.edges, 0, columns.edges[-1], colors=style.MUTED, linewidths=0.6, clip_on=False)
        ax.vlines(columns.edges, 0, rows.edges[-1], colors=style.MUTED, linewidths=0.6, clip_on=False)
        return
    squares = [[(a, a), (a, b), (b, b), (b, a)] for a, b in pairwise(rows.edges)]
    colours, width = style.colours(len(squares)), 2 if len(squares) <= len(style.PALETTE) else 0.6
    outlines = PolyCollection(squares, facecolors="none", edgecolors=colours, linewidths=width)
    ax.add_collection(outlines, autolim=False).set_clip_on(False)


def _shade(
    ax: Axes,
    table: Float[np.ndarray, "down across"],
    spans: tuple[int, ...],
    meaning: str,
    white_zeros: bool,
    text: Callable[..., str] = style.percent,
) -> Any:
    """Draw probabilities in grey, since colours stand for groups, with a logarithmic scale unless they are alike."""
    positive = table[table > 0] if table.any() else np.ones(1)
    high = float(positive.max())
    low = max(float(positive.min()), high / DARKEST_RATIO)
    wide = high > 20 * low and (max(table.shape) > NUMBERED_BLOCKS or high < 0.1)
    norm = LogNorm(low, high) if wide else Normalize(0, high)
    shown = np.ma.masked_equal(table, 0) if white_zeros else np.maximum(table, norm.vmin or 0)
    shades = ListedColormap(GREYS(np.linspace(0.2, 1, 256))) if white_zeros else GREYS
    image = ax.imshow(shown, cmap=shades, norm=norm, extent=(0, spans[1], spans[0], 0), interpolation="nearest")
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0.2, 0.03, 0.6)), format=FuncFormatter(text))
    if wide:
        style.log_percent(bar.ax.yaxis, low, high)
        bar.ax.yaxis.set_major_formatter(text)
    bar.set_label(meaning, fontsize="small")
    bar.ax.tick_params(labelsize="small")
    return norm


def _write_cells(ax: Axes, table: Float[np.ndarray, "sending receiving"], norm: Any, say: Callable[..., str]) -> None:
    least = 10 ** np.floor(np.log10(table.max() + 1e-30) - 2)
    texts = {at: "<" * int(value < least) + say(max(value, least)) for at, value in np.ndenumerate(table)}
    if max(map(len, texts.values())) * max(table.shape) > ROW_LETTERS:
        return
    for (row, column), text in texts.items():
        ink = "white" if norm(max(table[row, column], norm.vmin)) > 0.55 else style.INK
        size = "small" if max(table.shape) <= 5 else "x-small"
        style.write(ax, text, (column + 0.5, row + 0.5), color=ink, fontsize=size, in_layout=False)


def _mark_groups(ax: Axes, posterior: Posterior, rows: _Bands, columns: _Bands) -> None:
    """A named strip of each group's colour along the left and the bottom. A very flat or narrow table is stretched."""
    height, width = rows.edges[-1], columns.edges[-1]
    flattest = np.clip(min(height, width) / style.NAMED_NODES, FLATTEST, 1)
    stretch = np.clip(height / width, flattest, 1 / flattest) * width / height
    length = max(width, height * stretch)  # of the longer side, in columns
    near, far = 0.005 * length, 0.025 * length
    strips, groups = list[Any](), list[int]()
    for axis, (own, edges), scale in (ax.xaxis, columns, 1), (ax.yaxis, rows, stretch):
        filled, sizes = np.diff(edges) > 0, np.diff(edges)
        for start, stop in zip(edges[:-1][filled], edges[1:][filled], strict=True):
            corners = [(start, near), (stop, near), (stop, far), (start, far)]
            strips.append([(at, height + out / stretch) if axis is ax.xaxis else (-out, at) for at, out in corners])
        groups += list(own[filled])
        middles = (edges[:-1] + sizes / 2)[filled]
        style.name_ticks(axis, middles, posterior.groups[own[filled]], length / scale / 32, sizes[filled])
    colours = style.colours(len(posterior.groups))[groups]
    ax.add_collection(PolyCollection(strips, facecolors=colours, linewidths=0), autolim=False)
    ax.spines[:].set_visible(False)
    ax.set(xlim=(-far, width), ylim=(height + far / stretch, 0), aspect=stretch)
