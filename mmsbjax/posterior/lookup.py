"""From the labels that a user gives to positions among a result's nodes."""

from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network import labels, sides
from mmsbjax.network.pairs import Nodes


def locate(nodes: pd.Index, wanted: Any, side: str | None) -> Nodes:
    """Or an error that names a label that is unknown."""
    sides.require_side(side)
    positions = sides.find(nodes, wanted) if side is None else sides.locate(nodes, wanted, sides.SIDES.index(side))
    if (positions < 0).any():
        label, noun = labels.as_index(wanted)[positions < 0].tolist()[0], sides.of(nodes) is not None and side
        raise InputError(
            f"The {noun or 'node'} {label!r} is not in this fit. Check its spelling. To predict given pairs with nodes "
            'never seen, pass unknown="prior" (--unknown prior).'
        )
    return positions


def locate_pairs(nodes: pd.Index, pairs: Any, unknown: str) -> tuple[Nodes, Nodes]:
    """Nodes never seen come after the others, and have one position only if they are one node."""
    if unknown not in ("raise", "prior"):
        raise InputError(f'unknown must be "raise" or "prior", not {unknown!r}.')
    ends, stranger = labels.as_pairs(pairs), len(nodes)
    if unknown == "raise":
        return locate(nodes, ends[0], "source"), locate(nodes, ends[1], "target")
    source, target = (sides.locate(nodes, end, side) for side, end in enumerate(ends))
    differ = np.ones(len(source), bool)
    if (both := (source < 0) & (target < 0)).any() and sides.of(nodes) is None:
        differ[both] = np.not_equal(*(np.asarray(labels.text(end[both])) for end in ends))
    return np.where(source < 0, stranger, source), np.where(target < 0, stranger + differ, target)
