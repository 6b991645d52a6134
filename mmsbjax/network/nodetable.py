"""Node attributes kept by label, so that every part of a network can share them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from jaxtyping import Int

from mmsbjax.network import attributes, labels
from mmsbjax.network.rows import prefixed, unprefixed


@dataclass(frozen=True, eq=False)
class NodeTable:
    """`modes` holds the distinct labels of each kind of node. Each column has a row for each, mode after mode."""

    modes: tuple[pd.Index, ...] = ()
    columns: Mapping[str, pd.Series] = field(default_factory=dict)

    @cached_property
    def readings(self) -> tuple[tuple[str, str], ...]:
        traits = attributes.traits(self._frame)
        kinds = {title: "number" if attributes.is_numeric(column) else "categories" for title, column in traits.items()}
        return tuple((title, kinds.get(title, "names")) for title in self.columns)

    def frame_for(self, modes: Sequence[pd.Index], index: pd.Index) -> pd.DataFrame:
        """A row for each of these labels, under `index`."""
        if not self.columns:
            return attributes.none(index)
        rows = _locate(self.modes, modes)
        return attributes.framed(
            {title: attributes.take(column, rows) for title, column in self.columns.items()}, index
        )

    def overlaid(self, newer: NodeTable) -> NodeTable:
        """The labels and columns of both. Where both have a value, the newer one stands."""
        if not self.columns or not newer.columns:
            return newer if newer.columns else self
        modes = tuple(map(labels.extend, self.modes, newer.modes, strict=True))
        index = _row_numbers(modes)
        frame = attributes.updated(self.frame_for(modes, index), index, newer._frame, _locate(modes, newer.modes))
        return NodeTable(modes, dict(frame.items()))

    def with_columns(self, newer: NodeTable) -> NodeTable:
        """As `overlaid`, but a newer column replaces the older, on each side that the newer table has rows for."""
        if not self.columns:
            return newer
        covered = np.repeat([len(mode) > 0 for mode in newer.modes], [len(mode) for mode in self.modes])
        rows = np.where(covered, -1, np.arange(len(covered)))
        emptied = {
            title: attributes.take(column, rows) for title, column in self.columns.items() if title in newer.columns
        }
        return NodeTable(self.modes, {**self.columns, **emptied}).overlaid(newer)

    def relabelled(self, old: Sequence[pd.Index], new: Sequence[pd.Index]) -> NodeTable:
        """With each `old` label called by its `new` one. Nodes that become one keep the last value that they have."""
        if not self.columns:
            return self
        modes, nothing = tuple(mode.unique() for mode in new), attributes.none(pd.RangeIndex(0))
        frame = self.frame_for(old, _row_numbers(old))
        return NodeTable(
            modes, dict(attributes.updated(nothing, _row_numbers(modes), frame, _locate(modes, new)).items())
        )

    @classmethod
    def concat(cls, tables: Iterable[NodeTable]) -> NodeTable:
        """Each table laid over those before it. A table that several parts share counts where it last stands."""
        return reduce(cls.overlaid, reversed(dict.fromkeys(reversed(list(tables)))))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = prefixed("values_", attributes.to_record(self._frame))
        for side, mode in enumerate(self.modes):
            arrays |= prefixed(f"labels{side}_", labels.to_arrays(mode))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> NodeTable:
        modes = tuple(labels.from_arrays(each) for side in (0, 1) if (each := unprefixed(f"labels{side}_", arrays)))
        return cls(modes, dict(attributes.from_record(unprefixed("values_", arrays), _row_numbers(modes)).items()))

    @property
    def _frame(self) -> pd.DataFrame:
        return attributes.framed(self.columns, _row_numbers(self.modes))


def _row_numbers(modes: Sequence[pd.Index]) -> pd.RangeIndex:
    return pd.RangeIndex(sum(map(len, modes)))


def _locate(modes: Sequence[pd.Index], wanted: Sequence[pd.Index]) -> Int[np.ndarray, " labels"]:
    """The row of each wanted label, looked up in its own mode, or -1."""
    found = map(labels.locate, modes, wanted, strict=True)
    return np.concatenate([np.where(at < 0, -1, at + side * len(modes[0])) for side, at in enumerate(found)])
