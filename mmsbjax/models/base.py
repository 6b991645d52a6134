"""What the built-in models share."""

import inspect
from annotationlib import Format
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float, Int

from mmsbjax.models.conjugate import MembershipPrior
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.network import sides

ONE_MODE = "{} takes one kind of node. For a two-mode network, use DegreeCorrectedMMSB (--model degree-corrected)."


def constructor_of(kind: Any) -> inspect.Signature:
    """A user's annotations may name what only their type checker imports, so they are not evaluated."""
    return inspect.signature(kind.__init__, annotation_format=Format.STRING)


class InitialValues(NamedTuple):
    """A first guess at the parameters, from a grouping of the nodes."""

    grouping: Float[np.ndarray, "nodes groups"]  # rows sum to 1
    block_links: Float[np.ndarray, "groups groups"]  # symmetric if undirected, summing to the links or their events
    sent: Float[np.ndarray, "nodes"]
    received: Float[np.ndarray, "nodes"]
    data: LinkData  # not padded
    shape: Shape

    @property
    def clusters(self) -> Int[np.ndarray, "nodes"]:
        return self.grouping.argmax(axis=1)

    def memberships(self, share: float) -> Float[np.ndarray, "nodes groups"]:
        """Each node with `share` on its grouping, and the rest spread evenly. Unused columns are 0."""
        side = self.data.sides
        if side is None:
            return (share * self.grouping + (1 - share) / self.shape.total).astype(np.float32)
        table = self.shape.folded(share * self.grouping + (1 - share) * self.shape.even(side, len(side)), side)
        return (table / table.sum(axis=1, keepdims=True)).astype(np.float32)

    def block_shares(self) -> Float[np.ndarray, "groups groups"]:
        return (self.block_links + 0.1) / (self.block_links + 0.1).sum()

    def block_densities(self) -> Float[np.ndarray, "groups groups"]:
        sizes = self.grouping.sum(axis=0, dtype=float)
        links = self.block_links * (1 if self.data.directed else 2)
        density = (links.sum() + 0.5) / (len(self.grouping) ** 2 + 1)
        return np.minimum((links + density) / (np.outer(sizes, sizes) + 1), 0.95)

    def activities(self) -> Float[np.ndarray, "nodes 2"]:
        """Smoothed degrees, sending then receiving, with mean 1."""
        degrees = np.stack([self.sent, self.received], axis=1) + 0.5
        ends = sides.ends(self.data.sides, len(degrees)).T
        return np.where(ends, degrees / degrees.mean(axis=0, where=ends), 1).astype(np.float32)


class Model:
    """A NumPyro program, `model(data)`, and an immutable pytree. It holds no fitted value.

    The attributes named in `static` fix the compiled code. The rest are leaves, so new prior values compile nothing.
    """

    static: tuple[str, ...] = ("groups",)
    groups: Any
    memberships: MembershipPrior
    arguments: dict[str, Any]  # as given to the constructor; not part of the pytree

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        model = super().__new__(cls)
        bound = constructor_of(cls).bind_partial(model, *positional, **named)
        vars(model)["arguments"] = dict(list(bound.arguments.items())[1:])
        return model

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node_class(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, name):
            raise AttributeError(f"A model cannot be changed. Make a new {type(self).__name__}.")
        super().__setattr__(name, value)

    def tree_flatten(self) -> tuple[list[Any], tuple[tuple[str, Any], ...]]:
        leaves = {name: value for name, value in vars(self).items() if name not in (*self.static, "arguments")}
        return [leaves], tuple((name, getattr(self, name)) for name in self.static)

    @classmethod
    def tree_unflatten(cls, static: tuple[tuple[str, Any], ...], leaves: Sequence[Any]) -> Self:
        model = object.__new__(cls)
        vars(model).update(static, **leaves[0])
        return model

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self.static)})"

    def with_groups(self, groups: int) -> Self:
        """The same model with another number of groups. A prior that fixes the number is refused."""
        return type(self)(**self.arguments | {"groups": groups})


def sample_blocks(prior: dist.Distribution, shape: tuple[int, int]) -> Float[Array, "groups groups"]:
    independent = shape[: 2 - len(prior.event_shape)]
    return numpyro.sample("blocks", prior.expand(independent).to_event(len(independent)))
