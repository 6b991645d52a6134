"""What the pictures need from a result, without copying its large arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from xarray import DataArray

from mmsbjax.errors import InputError
from mmsbjax.network import sides
from mmsbjax.network.pairs import count_links
from mmsbjax.plot import style
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.descriptions import called
from mmsbjax.tracking import ParticleFilter

AXES = ("time", "node", "group")


def posterior_of(result: Any) -> Posterior:
    posterior = result.posterior if isinstance(result, ParticleFilter) else result
    if not isinstance(posterior, Posterior):
        raise InputError(f"Expected the result of mx.fit, or a ParticleFilter, not a {type(result).__name__}.")
    return posterior


def members_of(posterior: Posterior) -> Int[np.ndarray, "linked"]:
    """The nodes that have a link. The others belong to no group."""
    return np.flatnonzero(posterior.reliability.main >= 0)


def spaced(count: int, most: int) -> Int[np.ndarray, "chosen"]:
    """At most `most` evenly spaced positions among `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def group_labels(groups: pd.Index, split: int | None) -> list[str]:
    """Each group's label and, with two modes, its side."""
    names = list(map(style.group_label, groups))
    return names if split is None else [f"{name} ({sides.SIDES[at >= split]}s)" for at, name in enumerate(names)]


def positions(index: pd.Index, wanted: Any, what: str) -> Int[np.ndarray, "wanted"]:
    """The places of one label, or of several, in `index`. With two modes, a label may be (side, label)."""
    is_tagged = sides.of(index) is not None and isinstance(wanted, tuple) and wanted[:1] in zip(sides.SIDES)
    wanted = list(wanted) if pd.api.types.is_list_like(wanted) and not is_tagged else [wanted]
    if not wanted:
        raise InputError(f"Name at least one {what}.")
    found = sides.find(index, wanted)
    if (found < 0).any():
        examples = ", ".join(map(repr, index[:3].tolist()))
        raise InputError(f"There is no {what} {wanted[found.argmin()]!r}. The {what}s look like {examples}.")
    return found


@dataclass(frozen=True)
class Paths:
    """Memberships over time. A frame holds the first of the nodes, or has NaN for those not yet seen."""

    times: pd.Index
    nodes: pd.Index
    groups: pd.Index
    frames: list[Float[np.ndarray, "seen groups"]]
    posterior: Posterior | None = None  # unless they came as an array
    split: int | None = None  # how many of the groups are the sources', if there are two modes

    @classmethod
    def of(cls, result: Any) -> Self:
        """From a posterior, a filter or a `DataArray`. A fit with no time has one frame."""
        if isinstance(result, DataArray):
            if set(result.dims) != set(AXES):
                raise InputError(f"The array needs the dimensions time, node and group, not {result.dims}.")
            times, nodes, groups = (result.get_index(name) for name in AXES)
            table = result.transpose(*AXES).to_numpy()
            side = np.ravel(result["side"] == sides.SIDES[1]).astype(int) if "side" in result.coords else np.zeros(0)
            if len(set(side)) < 2:
                return cls(times, nodes, groups, list(table))
            sources, targets = (np.nansum(table[:, side == each], axis=(0, 1)) for each in (0, 1))
            return cls(times, sides.marked(nodes, side), groups, list(table), split=int((sources > targets).sum()))
        posterior = posterior_of(result)
        moments, frames = [0], [posterior.pool.memberships]
        if posterior.timeline is not None:
            _, moments, frames, _ = map(list, zip(*posterior.timeline.frames, strict=True))
        return cls(pd.Index(moments), posterior.nodes, posterior.groups, frames, posterior, posterior.pool.split)

    def names(self, nodes: Int[np.ndarray, "chosen"]) -> list[str]:
        """The nodes' names, or the labels of those that have none."""
        if self.posterior is None:
            return list(map(str, sides.plain(self.nodes[nodes])))
        return called(self.posterior.attributes, nodes)

    def side_of(self, side: str | None, nodes: Any = None, groups: Any = None) -> int | None:
        """With two modes, the one side that a picture's arguments point to, if they point to any."""
        sides.require_side(side)
        if self.split is None:
            if side is not None:
                raise InputError("Only a two-mode result has sides. Leave side out.")
            return None
        found = set() if side is None else {sides.SIDES.index(side)}
        if nodes is not None:
            found |= set(self.nodes_on(1)[positions(self.nodes, nodes, "node")].tolist())
        if groups is not None:
            found |= set((positions(self.groups, groups, "group") >= self.split).tolist())
        if len(found) > 1:
            raise InputError(
                "Sources and targets have groups of their own, so this picture shows one side at a time. "
                "Name nodes and groups of one side."
            )
        return int(found.pop()) if found else None

    def nodes_on(self, side: int | None) -> Bool[np.ndarray, "nodes"]:
        """None stands for both sides."""
        return (
            np.ones(len(self.nodes), bool) if side is None else sides.ends(sides.of(self.nodes), len(self.nodes))[side]
        )

    def groups_on(self, side: int | None) -> Int[np.ndarray, "own"]:
        return np.arange(len(self.groups))[slice(None) if side is None else sides.parts(self.split)[side]]

    def of_nodes(self, nodes: Int[np.ndarray, "chosen"]) -> Float[np.ndarray, "times chosen groups"]:
        table = np.full((len(self.frames), len(nodes), len(self.groups)), np.nan)
        for row, frame in zip(table, self.frames, strict=True):
            seen = np.flatnonzero(nodes < len(frame))
            row[seen] = frame.take(nodes.take(seen), axis=0)
        return table

    def sizes(self) -> Float[np.ndarray, "times groups"]:
        """Summed memberships, of the nodes that have had a link by then."""
        members = np.full((len(self.frames), len(self.nodes)), self.posterior is None)
        if self.posterior is not None:
            for row, frame in zip(
                members, self.posterior.timeline.frames if self.posterior.timeline else [], strict=False
            ):
                row[: len(frame.links)] = frame.links > 0
            members[-1] = self.posterior.reliability.main >= 0
        counted = zip(self.frames, np.logical_or.accumulate(members), strict=True)
        return np.array([np.nansum(frame[row[: len(frame)]], axis=0, dtype=float) for frame, row in counted])

    def choose(self, nodes: Any, most: int, side: int | None) -> tuple[Int[np.ndarray, "chosen"], str]:
        """The named nodes or, by default, those that changed; and what they are, in words.

        With two modes they are of one side: by default, that of the first.
        """
        if nodes is not None:
            return positions(self.nodes, nodes, "node"), "those named"
        ranked, which = self._ranked(self.nodes_on(side))
        if (node_sides := sides.of(self.nodes)) is not None:
            ranked = ranked[node_sides[ranked] == node_sides[ranked[0]]]
            which = f"among the {sides.SIDES[node_sides[ranked[0]]]}s, {which}"
        return ranked[:most], which

    def _ranked(self, among: Bool[np.ndarray, "nodes"]) -> tuple[Int[np.ndarray, "ranked"], str]:
        if self.posterior is None:  # an array has no links to test a change on
            merit = np.nansum(np.fmax.reduce(self.frames) - np.fmin.reduce(self.frames), axis=1)
            which = "those whose shares vary most, perhaps by chance"
        elif among[changed := sides.find(self.nodes, nodes_of(self.posterior.changes()))].any():
            return changed[among[changed]], "those that changed most"
        else:
            merit = count_links(self.posterior.observed.links, len(self.nodes))
            which = "the best linked, since none changed beyond chance"
        order = np.argsort(-merit, kind="stable")
        return order[among[order]], which


def nodes_of(changes: pd.DataFrame) -> Any:
    """The nodes in a table of changes, each with its side if there are two."""
    return pd.MultiIndex.from_frame(changes[["side", "node"]]) if "side" in changes else changes["node"]
