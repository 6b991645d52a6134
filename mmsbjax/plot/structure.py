"""Who belongs where."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib.axes import Axes

from mmsbjax.network.sides import SIDES
from mmsbjax.plot import style
from mmsbjax.plot.results import group_labels, members_of, positions, posterior_of
from mmsbjax.posterior.descriptions import called
from mmsbjax.words import counted

COLUMNS = 400  # beyond this many nodes, neighbours in a picture are pooled
NARROWEST_SIDE = 0.25  # of the picture


def memberships(result: Any, *, nodes: Any = None, ax: Axes | None = None) -> Axes:
    """A column for each node, sorted by main group: stacked shares or, beyond ten groups, a shaded row for each group.

    With two modes, the sources are on the left and the targets on the right.

    Args:
        result: A posterior or a filter.
        nodes: By default, all that have a link.
    """
    posterior = posterior_of(result)
    chosen = members_of(posterior) if nodes is None else positions(posterior.nodes, nodes, "node")
    shares, groups, split = posterior.pool.memberships[chosen], posterior.groups, posterior.pool.split
    main, count = shares.argmax(axis=1), len(shares)
    order = np.argsort(main - shares[np.arange(count), main] / 2)
    parts = [part for part in np.split(order, [(main < (split or 0)).sum()]) if len(part)]
    bounds = [0, count]
    if len(parts) == 2:
        bounds.insert(1, np.clip(len(parts[0]), NARROWEST_SIDE * count, (1 - NARROWEST_SIDE) * count))
    columns, edges = _columns(shares, parts, bounds)

    colours, stacked = style.colours(len(groups)), len(groups) <= len(style.PALETTE)
    ax = style.axes(ax, 7, 3.4 if stacked else 5.2)
    if stacked:
        tops = columns.cumsum(axis=1)
        for top, share, colour in zip(tops.T, columns.T, colours, strict=True):
            ax.stairs(top, edges, baseline=top - share, fill=True, color=colour, linewidth=0)
        ax.set(ylim=(0, 1), ylabel="share of membership")
        ax.yaxis.set_major_formatter(style.percent)
        style.colour_legend(ax, colours[::-1], group_labels(groups, split)[::-1])
    else:
        image = np.repeat(colours[:, None], len(columns), axis=1)
        image[..., 3] = np.sqrt(columns.T.clip(0, 1))
        panels = np.split(image, edges.searchsorted(bounds[1:-1]), axis=1)
        for panel, start, stop in zip(panels, bounds, bounds[1:], strict=False):
            ax.imshow(panel, extent=(start, stop, len(groups), 0), aspect="auto", interpolation="nearest")
        style.name_ticks(ax.yaxis, np.arange(len(groups)) + 0.5, groups, len(groups) / 35)
        ax.set_ylabel("group (stronger colour: larger share)")
    ax.set_xlim(0, count)
    if count <= style.NAMED_NODES:
        ax.vlines(edges[1:-1], *ax.get_ylim(), color="white", linewidth=1.5)
        style.name_ticks(ax.xaxis, (edges[:-1] + edges[1:]) / 2, called(posterior.attributes, chosen[order]))
    else:
        ax.set_xlabel("nodes, sorted by main group")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    if len(parts) == 2:
        style.mark_sides(ax, bounds, [counted(len(part), side) for part, side in zip(parts, SIDES, strict=True)])
        if count > style.NAMED_NODES:
            ax.set_xticks([])  # each side has a scale of its own
    if len(columns) < count:
        most = max(map(len, parts)) / COLUMNS
        pooled = f"up to {np.ceil(most):,.0f}" if len(parts) == 2 else f"about {most:,.0f}"
        style.note(ax, f"Each column is the mean of {pooled} of the {count:,} nodes.")
    return ax


def _columns(
    shares: Float[np.ndarray, "nodes groups"], parts: list[Int[np.ndarray, "part"]], bounds: list[int]
) -> tuple[Float[np.ndarray, "columns groups"], Float[np.ndarray, "columns+1"]]:
    """Each part's nodes as columns between its bounds, and the columns' edges."""
    columns, edges = list[np.ndarray](), [0.0]
    for part, start, stop in zip(parts, bounds, bounds[1:], strict=False):
        cuts = np.linspace(0, len(part), min(len(part), COLUMNS) + 1).round().astype(int)
        columns += [shares[nodes].mean(axis=0) for nodes in np.split(part, cuts[1:-1])]
        edges += list(np.interp(cuts[1:], [0, len(part)], [start, stop]))
    return np.array(columns), np.array(edges)
