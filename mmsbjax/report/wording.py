"""Numbers and labels as the report spells them."""

from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.network import sides
from mmsbjax.network.pairs import Nodes
from mmsbjax.plot.style import percent
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.descriptions import called


def captions(posterior: Posterior, nodes: Nodes) -> list[tuple[str, str | None]]:
    """Each node's label, and its name if that says more."""
    nodes = np.asarray(nodes, int)
    both = zip(map(str, sides.plain(posterior.nodes[nodes]).tolist()), called(posterior.attributes, nodes), strict=True)
    return [(label, None if name == label else name) for label, name in both]


def number_text(value: Any, digits: int = 0) -> str:
    return "" if pd.isna(value) else f"{value:,.{digits}f}"


def share_text(share: float) -> str:
    return "over 99%" if 0.995 <= share < 1 else percent(share)


def odds_text(probability: float) -> str:
    return f"1 in {float(f'{1 / probability:.2g}'):,.0f}" if probability > 1e-9 else "under 1 in a billion"
