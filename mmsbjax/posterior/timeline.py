"""Memberships over time, thinned to a memory budget."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from mmsbjax.numerics.arrays import sum_columns

RECENT_FRAMES = 4  # the latest are always kept


class Frame(NamedTuple):
    """The nodes known by one interval, which are always the first of all the nodes."""

    interval: int
    time: Any
    memberships: Float[np.ndarray, "nodes groups"]
    links: Float[np.ndarray, "nodes"]  # that each node's memberships rest on


@dataclass(frozen=True)
class Timeline:
    budget: float  # bytes
    stride: int = 1
    frames: list[Frame] = field(default_factory=list)

    def add(self, frame: Frame) -> Self:
        """Append a frame. Older ones are kept at an even spacing, which doubles whenever the budget is passed."""
        stride, older, recent = self.stride, self.frames[: 1 - RECENT_FRAMES], self.frames[1 - RECENT_FRAMES :]
        while True:
            older = [kept for kept in older if kept.interval % stride == 0]
            if len(older) <= 1 or (len(older) + RECENT_FRAMES) * frame.memberships.nbytes <= self.budget:
                return replace(self, stride=stride, frames=[*older, *recent, frame])
            stride *= 2

    def regrouped(self, into: Int[np.ndarray, "groups"]) -> Self:
        frames = [frame._replace(memberships=sum_columns(frame.memberships, into)) for frame in self.frames]
        return replace(self, frames=frames)

    def table(self) -> Float[np.ndarray, "times nodes groups"]:
        """NaN before a node is first seen."""
        table = np.full((len(self.frames), *self.frames[-1].memberships.shape), np.nan, np.float32)
        for row, frame in zip(table, self.frames, strict=True):
            row[: len(frame.memberships)] = frame.memberships
        return table
