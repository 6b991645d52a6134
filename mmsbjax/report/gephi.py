"""A result as a GEXF file, which Gephi opens. networkx's writer holds the whole tree, and is several times slower."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array

from mmsbjax.network import Network
from mmsbjax.network.pairs import key_ends
from mmsbjax.network.tables import with_attributes
from mmsbjax.plot.results import posterior_of
from mmsbjax.plot.style import PALE
from mmsbjax.posterior.descriptions import called
from mmsbjax.report.outline import Outline
from mmsbjax.report.partners import Amounts
from mmsbjax.report.templating import templates

TYPES = {"i": "long", "u": "long", "f": "double", "b": "boolean"}
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
PIECES_AT_ONCE = 10_000


def write_gexf(result: Any, destination: Any, *, network: Network | None = None) -> None:
    """Write the links, and the nodes with their groups and attributes, for Gephi. Nodes have the report's colours.

    Args:
        result: A `Posterior` or a `ParticleFilter`.
        destination: A path, or a file open for bytes.
        network: The network that was fitted, for the links' weights. Over time, a link's weight is its number of
            intervals.
    """
    posterior = posterior_of(result)
    if isinstance(destination, str | os.PathLike):
        with open(destination, "wb") as stream:
            return write_gexf(posterior, stream, network=network)
    outline, table, main = Outline.of(posterior), posterior.describe_nodes(), posterior.reliability.main
    table = table.assign(group=table["group"].astype("string"))  # Gephi offers to colour by text, and to rank numbers
    if outline.is_merged:
        letters = pd.array([outline.top[parent].label for parent in outline.parents], "string")
        table["larger group"] = letters.take(main, allow_fill=True)
    shares = posterior.memberships.round(4).rename(columns=lambda group: f"share in group {group}")
    table = pd.concat([table, shares.where(table["links"] > 0, axis=0)], axis=1)
    table = with_attributes(table, posterior.attributes).reset_index()
    colours = 255 * to_rgba_array([*(group.colour for group in outline.fitted), PALE])[main, :3]
    values = zip(*(map(_text, column.tolist()) for _, column in table.items()), strict=True)
    pieces = (
        templates()
        .get_template("network.gexf")
        .stream(
            directed=posterior.observed.directed,
            attributes=[(title, TYPES.get(kind.kind, "string")) for title, kind in table.dtypes.items()],
            nodes=zip(
                called(posterior.attributes, np.arange(len(table))),
                colours.round().astype(int).tolist(),
                values,
                strict=True,
            ),
            links=zip(
                *(end.tolist() for end in key_ends(posterior.observed.links)),
                Amounts.of(posterior, network).values.tolist(),
                strict=True,
            ),
        )
    )
    pieces.enable_buffering(PIECES_AT_ONCE)
    destination.writelines(NOT_XML.sub("\ufffd", piece).encode() for piece in pieces)


def _text(value: Any) -> str | None:
    return None if pd.isna(value) else str(value).lower() if isinstance(value, bool) else str(value)
