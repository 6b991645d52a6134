"""The two sides of a two-mode network. Each has labels of its own, and its nodes are (side, label) pairs.

The functions that take `nodes` serve one mode too, where those are plain labels.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from mmsbjax.errors import InputError
from mmsbjax.network import labels

SIDES = ("source", "target")
type Sides = Int[Any, "nodes"]  # 0 for a source, 1 for a target
BY_SIDE = 'Give them by side, as in {"source": [7, 8], "target": [7]}.'


def join(sources: pd.Index, targets: pd.Index) -> pd.Index:
    """Both sides' labels in one index, each with its own type. A label may stand there twice."""
    kind = sources.dtype if sources.dtype == targets.dtype else object
    return pd.Index(sources.astype(kind).append(targets.astype(kind)), dtype=kind, tupleize_cols=False)


def encode(
    sources: Sequence[Any], targets: Sequence[Any]
) -> tuple[pd.Index, int, list[Int[np.ndarray, " rows"]], list[Int[np.ndarray, " rows"]]]:
    """As `labels.encode` on each side: the joined labels, how many are sources, and each column as positions."""
    (first, source_places), (second, target_places) = labels.encode(sources), labels.encode(targets)
    return join(first, second), len(first), source_places, [places + len(first) for places in target_places]


def tagged(sources: pd.Index, targets: pd.Index) -> pd.MultiIndex:
    """Each node as (side, label), which no other node shares."""
    side = pd.Categorical.from_codes(np.repeat([0, 1], [len(sources), len(targets)]), SIDES)
    codes, distinct = join(sources, targets).factorize()
    return pd.MultiIndex([side.categories, distinct], [side.codes, codes], names=["side", "node"])


def by_side(nodes: Any) -> dict[str, pd.Index] | None:
    """Each side's labels, from a mapping by side or from (side, label) pairs. None for plain labels."""
    if isinstance(nodes, Mapping):
        if not set(nodes) <= set(SIDES):
            raise InputError(f"The nodes of a two-mode network are sources or targets. {BY_SIDE}")
        return {side: labels.as_index(each) for side, each in nodes.items()}
    listed = labels.as_index(nodes)
    if not all(map(_is_tagged, listed)):
        return None
    return {side: labels.as_index([label for tag, label in listed if tag == side]) for side in SIDES}


def declared(nodes: Any) -> list[pd.Index]:
    """The sources and the targets that a constructor's `nodes=` lists."""
    given = by_side([] if nodes is None else nodes)
    if given is None:
        raise InputError(f"In a two-mode network, nodes= must say which side each node is on. {BY_SIDE}")
    return [given.get(side, labels.as_index([])) for side in SIDES]


def require_side(side: str | None) -> None:
    if side not in (None, *SIDES):
        raise InputError(f'side must be "source" or "target", not {side!r}.')


def of(nodes: pd.Index) -> Sides | None:
    """None if there is one mode."""
    if not isinstance(nodes, pd.MultiIndex):
        return None
    return (np.asarray(nodes.levels[0]) == SIDES[1])[nodes.codes[0]].astype(np.int8)


def ends(sides: Sides | None, nodes: int) -> Bool[np.ndarray, "2 nodes"]:
    """Which of the first so many nodes can send a link, and which can receive one."""
    return np.ones((2, nodes), bool) if sides is None else sides[:nodes] == np.arange(2)[:, None]


def parts(split: int | None) -> list[slice]:
    """Each side's groups, if the first `split` are the sources'."""
    return [slice(None)] if split is None else [slice(split), slice(split, None)]


def own_groups(sides: Sides, groups: int, split: int | None) -> Bool[np.ndarray, "nodes groups"]:
    """Which groups are on each node's side."""
    return sides[:, None] == (np.arange(groups) >= (split or 0))


def sources_first(nodes: pd.Index) -> Int[np.ndarray, "nodes"]:
    """The order that a `Network` needs, which a filter's nodes are not in."""
    return np.arange(len(nodes)) if (sides := of(nodes)) is None else np.argsort(sides, kind="stable")


def plain(nodes: pd.Index) -> pd.Index:
    """The labels without their sides."""
    return labels.as_index(nodes.get_level_values(1)) if isinstance(nodes, pd.MultiIndex) else nodes


def titled(nodes: pd.Index) -> pd.Index:
    """As the index of a table."""
    return nodes if isinstance(nodes, pd.MultiIndex) else nodes.rename("node")


def marked(names: pd.Index, sides: Sides | None) -> pd.Index:
    """The inverse of `plain` and `of`."""
    if sides is None:
        return names
    return _interleaved([labels.as_index(names[sides == side]) for side in (0, 1)], sides)


def locate(nodes: pd.Index, wanted: Any, side: int) -> Int[np.ndarray, " labels"]:
    """The position of each label of a source (side 0) or a target (side 1), or -1."""
    if (sides := of(nodes)) is None:
        return labels.locate(nodes, wanted)
    own = np.flatnonzero(sides == side)
    return np.append(own, -1)[labels.locate(plain(nodes[own]), wanted)]


def find(nodes: pd.Index, wanted: Any) -> Int[np.ndarray, " labels"]:
    """The position of each node, or -1. With two modes a plain label will do, unless both sides have it."""
    if of(nodes) is None:
        return labels.locate(nodes, wanted)
    if not (isinstance(wanted, pd.MultiIndex) and wanted.names == nodes.names):
        wanted = labels.as_index(wanted)
        if not all(map(_is_tagged, wanted)):
            source, target = locate(nodes, wanted, 0), locate(nodes, wanted, 1)
            if (both := (source >= 0) & (target >= 0)).any():
                label = wanted[both].tolist()[0]
                raise InputError(f"{label!r} is a source and a target. Name its side, as in {(SIDES[0], label)!r}.")
            return np.maximum(source, target)
        wanted = marked(labels.as_index([label for _, label in wanted]), np.array([SIDES.index(s) for s, _ in wanted]))
    positions = np.empty(len(wanted), int)
    for side, own in enumerate(ends(of(wanted), len(wanted))):
        positions[own] = locate(nodes, plain(wanted[own]), side)
    return positions


def extend(nodes: pd.Index, others: pd.Index) -> pd.Index:
    """`nodes`, then those of the `others` that are not among them."""
    if (sides := of(nodes)) is None:
        return labels.extend(nodes, others)
    fresh = others[find(nodes, others) < 0]
    added: Any = of(fresh)
    joined = [labels.extend(plain(nodes[sides == side]), plain(fresh[added == side])) for side in (0, 1)]
    return _interleaved(joined, np.concatenate([sides, added]))


def pair_labels(nodes: pd.Index, source: Int[np.ndarray, "pairs"], target: Int[np.ndarray, "pairs"]) -> pd.DataFrame:
    return pd.DataFrame({"source": plain(nodes[source]), "target": plain(nodes[target])})


def _interleaved(by_side: Sequence[pd.Index], sides: Sides) -> pd.MultiIndex:
    return tagged(*by_side)[np.argsort(np.argsort(sides, kind="stable"))]


def _is_tagged(node: Any) -> bool:
    return isinstance(node, tuple) and len(node) == 2 and node[0] in SIDES
