"""The raw rows behind a network: ends as positions, with self-loops and repeats still in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Int32, Int64, Shaped

from mmsbjax.errors import InputError
from mmsbjax.field_keys import FieldKeys
from mmsbjax.network import labels, sides
from mmsbjax.network.pairs import Nodes, distinct, pair_keys

ROWS_KEYS = FieldKeys(
    declared="declared", source="source", target="target", times="times", weights="weights", split="split"
)


@dataclass(frozen=True, eq=False)
class Rows:
    """`declared` marks the nodes that exist whether or not a row names them.

    With two modes, the first `split` nodes are the sources and the rest the targets, and `nodes` may repeat a label.
    """

    nodes: pd.Index
    declared: Bool[np.ndarray, " nodes"]
    source: Int32[np.ndarray, " rows"]
    target: Int32[np.ndarray, " rows"]
    times: Shaped[np.ndarray, " rows"] | None = None
    weights: Float[np.ndarray, " rows"] | None = None
    split: int | None = None

    def __len__(self) -> int:
        return len(self.source)

    @cached_property
    def side_labels(self) -> tuple[pd.Index, pd.Index]:
        """The labels that a source can have, and those that a target can have."""
        if self.split is None:
            return self.nodes, self.nodes
        return labels.as_index(self.nodes[: self.split]), labels.as_index(self.nodes[self.split :])

    @property
    def labels_by_mode(self) -> tuple[pd.Index, ...]:
        """The labels of each kind of node: one index, or two."""
        return self.side_labels[: 1 if self.split is None else 2]

    def locate(self, wanted: Any, side: int) -> Int[np.ndarray, " labels"]:
        """The position in `nodes` of each label of a source (side 0) or a target (side 1), or -1."""
        position = labels.locate(self.side_labels[side], wanted)
        return np.where(position < 0, -1, position + side * (self.split or 0))

    def take(self, which: Any) -> Rows:
        """The chosen rows, with all the nodes."""
        times, weights = (None if column is None else column[which] for column in (self.times, self.weights))
        return replace(self, source=self.source[which], target=self.target[which], times=times, weights=weights)

    def among(self, keep: Bool[np.ndarray, " nodes"]) -> Rows:
        """The kept nodes, and the rows between them."""
        rows = self.take(keep[self.source] & keep[self.target])
        position = np.cumsum(keep, dtype=np.int32) - 1
        source, target = position[rows.source], position[rows.target]
        split = None if self.split is None else int(keep[: self.split].sum())
        return Rows(self.nodes[keep], self.declared[keep], source, target, rows.times, rows.weights, split)

    def trimmed(self) -> Rows:
        """Without the nodes that are neither declared nor in a row."""
        keep = self.declared.copy()
        keep[self.source] = keep[self.target] = True
        return self.among(keep)

    def select(self, nodes: Any) -> Int[np.ndarray, " labels"]:
        """The positions of the nodes that a user lists, by label or, with two modes, by side. -1 is unknown."""
        if self.split is None:
            return self.locate(nodes, 0)
        nodes = nodes if isinstance(nodes, Mapping) else labels.as_index(nodes)
        if (given := sides.by_side(nodes)) is not None:
            wanted = (given.get(name, whole) for name, whole in zip(sides.SIDES, self.side_labels, strict=True))
            return np.concatenate([self.locate(each, side) for side, each in enumerate(wanted)])
        source, target = self.locate(nodes, 0), self.locate(nodes, 1)
        if (both := (source >= 0) & (target >= 0)).any():
            raise InputError(f'"{nodes[both][0]}" is the label of a source and of a target. {sides.BY_SIDE}')
        return np.maximum(source, target)

    def label(self, source: Nodes, target: Nodes) -> dict[str, pd.Index]:
        """Pairs of positions as columns of labels."""
        sources, targets = self.side_labels
        return {"source": sources[source], "target": targets[target - (self.split or 0)]}

    def keys(self, directed: bool) -> Int64[np.ndarray, " rows"]:
        return pair_keys(self.source, self.target, directed)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {key: np.asarray(value) for key, value in ROWS_KEYS.serialize(self).items() if value is not None}
        return arrays | prefixed("nodes_", labels.to_arrays(self.nodes))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Rows:
        nodes = labels.from_arrays(unprefixed("nodes_", arrays))
        fields: dict[str, Any] = {field: np.asarray(arrays[key]) for field, key in ROWS_KEYS.items() if key in arrays}
        return cls(nodes, **{field: value if value.ndim else value.item() for field, value in fields.items()})

    @classmethod
    def concat(cls, parts: Sequence[Rows]) -> Rows:
        """All the rows, with nodes matched by text."""
        if parts[0].split is None:
            (nodes, positions), split = labels.encode([part.nodes for part in parts]), None
        else:
            nodes, split, sources, targets = sides.encode(*zip(*(part.side_labels for part in parts), strict=True))
            positions = [np.concatenate(both) for both in zip(sources, targets, strict=True)]
        declared = np.zeros(len(nodes), bool)
        for part, position in zip(parts, positions, strict=True):
            declared[position[part.declared]] = True
        source, target = (
            np.concatenate([position[getattr(part, end)] for part, position in zip(parts, positions, strict=True)])
            for end in ("source", "target")
        )
        filled = [part for part in parts if len(part)] or parts[:1]
        times, weights = (
            None if getattr(filled[0], name) is None else np.concatenate([getattr(part, name) for part in filled])
            for name in ("times", "weights")
        )
        return cls(nodes, declared, source, target, times, weights, split)

    def without_overlap(self, sizes: Sequence[int], directed: bool) -> Rows:
        """These rows came from parts of the given sizes: keep a row as often as any one part has it."""
        columns = {"pair": self.keys(directed), "time": self.times, "weight": self.weights}
        frame = pd.DataFrame({name: column for name, column in columns.items() if column is not None})
        part = np.repeat(np.arange(len(sizes)), sizes)
        frame["occurrence"] = frame.groupby([*frame.columns, part], sort=False).cumcount()
        return self.take(~frame.duplicated().to_numpy())


@dataclass(frozen=True, eq=False)
class LabelledPairs:
    """Pairs that keep their own labels, so that every part of a network can share them."""

    rows: Rows

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows.label(self.rows.source, self.rows.target))

    def keys_among(self, other: Rows, directed: bool) -> Int64[np.ndarray, " pairs"]:
        """The sorted, distinct keys of the pairs with both ends among the other rows' nodes."""
        position = np.concatenate([other.locate(each, side) for side, each in enumerate(self.rows.labels_by_mode)])
        source, target = position[self.rows.source], position[self.rows.target]
        known = (source >= 0) & (target >= 0)
        return distinct(pair_keys(source[known], target[known], directed))


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def unprefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
