"""The report's pictures, as SVG images inside the page."""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from matplotlib import style as matplotlib_style
from matplotlib.figure import Figure

from mmsbjax import plot
from mmsbjax.plot.effects import height_of
from mmsbjax.plot.results import nodes_of, posterior_of
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.dynamic import DynamicPosterior
from mmsbjax.report.findings import LISTED, has_coefficients
from mmsbjax.tracking import ParticleFilter

FOLLOWED_NODES = 3
# Text is left to the browser, which has fonts for every script. The salt makes the same result give the same page.
SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "mmsbjax", "savefig.dpi": 150}


def draw(result: Any, coarse: Posterior, selection: Any, changes: pd.DataFrame | None) -> dict[str, Any]:
    """The address of each picture that suits this result, by name. `coarse` has a colour for each of its groups."""
    posterior, pictures, widest = posterior_of(result), dict[str, Any](), max(coarse.blocks.shape)
    with matplotlib_style.context(["default", SETTINGS]):
        pictures["network"] = _image(partial(plot.network, coarse), 7, 5.6)
        pictures["adjacency"] = _image(partial(plot.adjacency, coarse), 7, 5.8)
        if widest > 1:
            pictures["memberships"] = _image(partial(plot.memberships, coarse), 8, 3.4)
            pictures["blocks"] = _image(partial(plot.blocks, coarse), *((5.2, 3.8) if widest <= 5 else (7, 5.8)))
        if has_coefficients(posterior):
            pictures["coefficients"] = _image(partial(plot.coefficients, posterior), 7, height_of(posterior))
        if selection is not None and selection.table["log_likelihood"].count() > 1:
            pictures["selection"] = _image(partial(plot.selection, selection), 6, 3.2)
        if changes is not None:
            pictures["sizes"] = _image(partial(plot.group_sizes, coarse), 8, 3.8)
            followed = changes.head(LISTED).nlargest(FOLLOWED_NODES, "links")
            pictures["paths"] = [
                _image(partial(plot.trajectories, posterior, [node], groups=posterior.groups[ends]), 8, 2.2)
                for node, ends in zip(nodes_of(followed), followed[["from", "to"]].to_numpy(), strict=True)
            ]
        if isinstance(result, ParticleFilter) and len(result.history) > 1:
            pictures["history"] = _image(partial(plot.history, result, ["links", "log_score", "shift"]), 8, 4.2)
        if isinstance(posterior, DynamicPosterior) and changes is not None:
            height = 0.14 * len(posterior.nodes) + 1.2 if len(posterior.nodes) <= 60 else 4
            pictures["susceptibility"] = _image(partial(plot.susceptibility, coarse), 6.4, height)
    return pictures


def _image(picture: Callable[..., Any], width: float, height: float) -> str:
    """Inside an `img`, an SVG can run nothing and load nothing."""
    figure, stream = Figure(figsize=(width, height), layout="compressed"), io.BytesIO()
    picture(ax=figure.subplots())
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}"
