"""What all the pictures share: axes, the groups' colours, and labels that stay text."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from mmsbjax.errors import require_count

# Paul Tol's "muted" scheme, in an order that sets light beside dark, then an amber, and his "vibrant" blue and red.
PALETTE = [
    *("#332288", "#DDCC77", "#CC6677", "#88CCEE", "#117733", "#AA4499", "#44AA99", "#882255", "#999933"),
    *("#FFAA00", "#0077BB", "#CC3311"),
]
INK, MUTED, PALE = "#222222", "#666666", "#DDDDDD"
NAMED_NODES = 40  # up to this many, a picture names each node
LABEL_LENGTH = 24
# Tried in turn for letters that the user's font lacks. The last ships with Matplotlib, and has a sign for each.
WIDE_FONTS = [
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI", "Arial Unicode MS"),
    "Last Resort High-Efficiency",
]


def colours(groups: int) -> Float[np.ndarray, "groups 4"]:
    """The RGBA colours of this many groups, by position. They repeat after twelve: more cannot be told apart."""
    return to_rgba_array(PALETTE)[np.arange(require_count(groups, "groups")) % len(PALETTE)]


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """The given axes, or those of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="compressed")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def bare(ax: Axes) -> Axes:
    """Without frame or ticks. Unlike `set_axis_off`, this leaves room for a `note`."""
    ax.spines[:].set_visible(False)
    ax.set(xticks=[], yticks=[])
    return ax


def label(value: Any) -> str:
    """A user's label as one short line."""
    text = re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", str(value))
    return text if len(text) <= LABEL_LENGTH else text[: LABEL_LENGTH - 1] + "…"


def group_label(group: Any) -> str:
    return label(group) if isinstance(group, str) else f"group {group}"


def literal() -> dict[str, Any]:
    """The text properties under which any label is drawn as it is spelled."""
    return {"parse_math": False, "usetex": False, "fontfamily": [*mpl.rcParams["font.family"], *_installed_fonts()]}


def write(ax: Axes, text: str, at: Any, offset: tuple[float, float] = (0, 0), **style: Any) -> None:
    """Text at a point, moved by `offset` points."""
    style = {"ha": "center", "va": "center", "fontsize": "small", "color": INK, "annotation_clip": False, **style}
    ax.annotate(text, tuple(at), offset, textcoords="offset points", **style, **literal())


def tag(ax: Axes, text: str, at: Any, **style: Any) -> None:
    """Text that stays readable on top of the data."""
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    write(ax, text, at, **{"bbox": box, "in_layout": False, **style})


def note(ax: Axes, text: str) -> None:
    """Say under the picture how it was thinned or pooled."""
    write(ax, text, (0.5, 0), (0, -4), xycoords=("axes fraction", ax.xaxis.label), va="top", color=MUTED)


def name_ticks(axis: Any, positions: Any, names: Any, gap: float = 0, sizes: Any = None) -> None:
    """Label the `positions`. Of two that are nearer than `gap`, the one of greater size is labelled, or the first."""
    kept: dict[float, str] = {}
    for at in range(len(positions)) if sizes is None else np.argsort(-sizes, kind="stable"):
        if all(abs(positions[at] - other) >= gap for other in kept):
            kept[positions[at]] = label(names[at])
    kept, longest = dict(sorted(kept.items())), max(map(len, kept.values()))
    upright = axis.axis_name == "y" or longest <= 2 or len(kept) * longest <= 36
    size = "small" if len(kept) <= 20 else "x-small"
    axis.set_ticks(list(kept), list(kept.values()), rotation=0 if upright else 90, fontsize=size, **literal())
    axis.set_tick_params(length=0)


def mark_sides(ax: Axes, edges: Sequence[float], names: Sequence[str]) -> None:
    """Part the x axis at the second of three `edges`, and name each part above the picture."""
    ax.axvline(edges[1], color=INK, linewidth=1.2)
    for start, stop, name in zip(edges, edges[1:], names, strict=False):
        write(ax, name, ((start + stop) / 2, 1), (0, 3), xycoords=("data", "axes fraction"), va="bottom")


def dots(ax: Axes, places: Float[np.ndarray, "points 2"], **style: Any) -> None:
    ax.scatter(places[:, 0], places[:, 1], **{"linewidths": 0, **style})


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **style: Any) -> None:
    """A key, by default to the right of the axes."""
    style = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": "small", **style}
    key = ax.legend(handles, ["?"] * len(names), **style)  # Matplotlib may drop a name that starts with "_"
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set(text=name, **literal())


def colour_legend(ax: Axes, shades: Float[np.ndarray, "groups 4"], names: Any) -> None:
    legend(ax, [Patch(color=colour) for colour in shades], list(names))


def time_axis(ax: Axes, times: pd.Index) -> np.ndarray:
    """Set up the x axis for these times, and return their places on it."""
    if isinstance(times, pd.DatetimeIndex):
        locator, places = dates.AutoDateLocator(minticks=3, maxticks=8), times.tz_localize(None).to_numpy()
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        numbered = pd.api.types.is_numeric_dtype(times) and not times.hasnans
        places = times.to_numpy(float) if numbered else np.arange(len(times))
        whole = bool((places % 1 == 0).all())
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
        ax.set_xlabel("time" if numbered else "interval")
    if len(places) > 1:
        ax.set_xlim(places[0], places[-1])
    return places


def percent(share: float, _position: Any = None) -> str:
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"


def log_percent(axis: Axis, low: float, high: float) -> None:
    """Plain percentages on a logarithmic axis."""
    axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=6))
    axis.set(major_formatter=ticker.FuncFormatter(percent), minor_locator=ticker.NullLocator())


@cache
def _installed_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in WIDE_FONTS if name in installed]
