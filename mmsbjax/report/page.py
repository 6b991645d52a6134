"""One self-contained HTML page that explains a result to a reader with no background."""

import base64
import hashlib
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from mmsbjax import __version__
from mmsbjax.inference.run import MemberKind
from mmsbjax.network import Network
from mmsbjax.network.times import moment_text
from mmsbjax.plot.graph import PIES
from mmsbjax.plot.matrices import is_pooled, shows_weights
from mmsbjax.plot.results import posterior_of
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.changes import DEFAULT_FDR, DEFAULT_LOOKBACK, recent_intervals
from mmsbjax.posterior.reliability import STABLE, SURE, Hold
from mmsbjax.report import findings, pictures
from mmsbjax.report.directory import Directory, by_priority
from mmsbjax.report.outline import Outline
from mmsbjax.report.partners import Amounts
from mmsbjax.report.templating import templates
from mmsbjax.report.wording import captions
from mmsbjax.threads import limit_blas_threads, run_in_background
from mmsbjax.tracking import ParticleFilter

MOST_BYTES, GROUP_BYTES = 9e6, 2000  # a megabyte is left for the text


def render(
    result: Any,
    *,
    network: Network | None = None,
    selection: Any = None,
    lookback: int = DEFAULT_LOOKBACK,
    fdr: float = DEFAULT_FDR,
) -> str:
    """The page for a result. It loads nothing, and needs its script only to search. Save it as UTF-8.

    Args:
        result: A `Posterior` or a `ParticleFilter`.
        network: The network that was read, to say what was read and dropped, and to rank partners by weight.
        selection: The result of `select_groups`, to show how the number of groups was chosen.
        lookback: As for `changes`.
        fdr: As for `changes`.
    """
    history = result.history if isinstance(result, ParticleFilter) else None
    file = None if network is None else network.notes.file
    content: dict[str, Any] = {"network": network, "selection": selection, "history": history, "posterior": None}
    content["title"] = f"Groups in {PurePath(file).name if file else 'the network'}"
    if history is None or history["links"].sum():
        content |= _content(result, network, selection, lookback, fdr)
    script = (files(__package__) / "templates" / "search.js").read_text("utf-8")
    content |= {"script": script, "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}
    limits = {"stable": STABLE, "sure": SURE, "pies": PIES, "fdr": fdr, "limits": findings}
    page = templates().get_template("page.html")
    return page.render(content, **limits, kinds=MemberKind, holds=Hold, version=__version__)


@limit_blas_threads()
def _content(result: Any, network: Network | None, selection: Any, lookback: int, fdr: float) -> dict[str, Any]:
    posterior = posterior_of(result)
    outline, table = Outline.of(posterior), posterior.describe_nodes()
    changes, bridges = findings.changes(posterior, lookback, fdr), findings.bridges(posterior, table)
    # The likely links come first, since they cache the walks from every node.
    with run_in_background(lambda: (findings.likely(posterior), findings.surprises(result))) as links_future:
        drawn = pictures.draw(result, outline.coarse, selection, changes)
    likely, surprises = links_future.result()

    named: list[Any] = [group.leading for group in outline.top + outline.fitted]
    named += [[bridge.node for bridge in bridges]]
    named += [links[end] for links in (likely, *(surprises or [])[:1]) for end in ("source_at", "target_at")]
    named += [] if changes is None else [changes["at"].head(findings.LISTED_CHANGES)]
    featured = np.unique(np.concatenate(named)).astype(int)
    room = MOST_BYTES - GROUP_BYTES * len(outline.fitted) - len(str(drawn))
    order = by_priority(outline, table["links"].to_numpy(), featured)
    directory = Directory.of(posterior, table, order, Amounts.of(posterior, network), room)
    return {
        "posterior": posterior,
        "count": len(posterior.groups),
        "nodes": len(posterior.nodes),
        "hold": posterior.reliability.hold,
        "timed": posterior.timeline is not None,
        "outline": outline,
        "directory": directory,
        "captions": dict(zip(featured.tolist(), captions(posterior, featured), strict=True)),
        "search": _search_data(posterior, outline, directory, changes),
        "modelled": findings.modelled(posterior, network),
        "placement": findings.placement(table),
        "bridges": bridges,
        "associations": findings.associations(posterior),
        "coefficients": findings.coefficients(posterior),
        "pooled": is_pooled(outline.coarse),
        "heavy": shows_weights(outline.coarse),
        "changes": changes,
        "recent": recent_intervals(posterior.correction.memory, lookback),
        "surprises": surprises,
        "likely": likely,
        "guesswork": findings.is_guesswork(posterior),
        "diagnostics": posterior.diagnostics(),
        "pictures": drawn,
    }


def _search_data(
    posterior: Posterior, outline: Outline, directory: Directory, changes: pd.DataFrame | None
) -> dict[str, Any]:
    moves = [] if changes is None else changes[["at", "from", "to", "since"]].itertuples(index=False)
    parents = [outline.top[parent].label if outline.is_merged else None for parent in outline.parents]
    return {
        "groups": [(group.title, group.colour, parent) for group, parent in zip(outline.fitted, parents, strict=True)],
        "entries": directory.entries,
        "details": directory.details,
        "others": directory.others,
        "times": directory.times,
        "changes": {at: (old, new, moment_text(since)) for at, old, new, since in moves if at in directory.details},
        "hasAmounts": directory.unit is not None,
        "directed": posterior.observed.has_reverses,
        "twoMode": posterior.two_mode,
        "sure": round(100 * SURE),
    }
