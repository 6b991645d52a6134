"""How many groups there are, and on which side."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from mmsbjax.errors import InputError, require_groups
from mmsbjax.network.sides import Sides

type Groups = int | tuple[int, int]


class Shape(NamedTuple):
    """The blocks are `sending` by `receiving`.

    With two modes, a result numbers the sources' groups first and the targets' after them. A model needs only `width`
    columns for a node, since it is on one side.
    """

    sending: int
    receiving: int
    two_mode: bool

    @classmethod
    def of(cls, groups: Groups, two_mode: bool) -> Self:
        if isinstance(groups, tuple) and not two_mode:
            raise InputError(
                f"Groups of {groups} are for the sources and targets of a two-mode network, and this one has one mode. "
                "Give one number, or read it with two_mode=True (--two-mode)."
            )
        return cls(*(groups if isinstance(groups, tuple) else (groups, groups)), two_mode)

    @property
    def width(self) -> int:
        return max(self.sending, self.receiving)

    @property
    def total(self) -> int:
        return self.sending + self.receiving * self.two_mode

    @property
    def split(self) -> int | None:
        """How many of the `total` are the sources', if there are two modes."""
        return self.sending if self.two_mode else None

    def even(self, sides: Sides | None, nodes: int) -> Float[np.ndarray, "nodes total"]:
        """The memberships of nodes of which nothing is known."""
        if sides is None:
            return np.full((nodes, self.total), 1 / self.total, np.float32)
        own = np.repeat(np.eye(2, dtype=np.float32), self[:2], axis=1)
        return (own / own.sum(axis=1, keepdims=True))[sides]

    def folded(
        self, memberships: Float[np.ndarray, "nodes total"], sides: Sides | None
    ) -> Float[np.ndarray, "n width"]:
        """Each node's columns for its own side."""
        if sides is None:
            return memberships
        table = np.zeros((len(memberships), self.width), memberships.dtype)
        table[sides == 0, : self.sending] = memberships[sides == 0, : self.sending]
        table[sides == 1, : self.receiving] = memberships[sides == 1, self.sending :]
        return table

    def unfolded(self, table: Float[Any, "*rows width"]) -> Float[Any, "*rows total"]:
        """With the columns there once for each side."""
        return table[..., np.r_[: self.sending, : self.receiving]] if self.two_mode else table


def require_sided_groups(groups: Any) -> Groups:
    """One number of groups, or one for each side."""
    if isinstance(groups, tuple | list) and len(groups) == 2:
        return require_groups(groups[0]), require_groups(groups[1])
    return require_groups(groups)
