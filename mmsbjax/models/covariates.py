"""Memberships that depend on attributes, after Zhao, Du and Buntine (2017). docs/attributes.md has the model.

A node's Dirichlet concentration for a group is the usual one, times a factor for each of its attributes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from jaxtyping import Float, Int

from mmsbjax.errors import InputError
from mmsbjax.models.conjugate import UNUSED
from mmsbjax.network import attributes, sides
from mmsbjax.numerics.arrays import TINY, dot

SHAPE_PRIOR = (2.0, 1.5)  # the mean and sd of the log of an attribute's shape, which is high where it has no effect
MOST_VALUES = 1000  # of a categorical attribute
BINS_PER_SD, WIDEST = 16, 4  # a number is rounded to so fine a grid, within so many standard deviations
SCORES = np.linspace(-WIDEST, WIDEST, 2 * WIDEST * BINS_PER_SD + 1, dtype=np.float32)
LOG_RANGE = (-60.0, 12.0)  # of the product of a node's factors
PER_SD = "+1 sd"
SHARED = ""  # the attribute that all nodes share
EFFECTS = "effects"  # the site with `Effects.rows`, whose groups are aligned
COLUMNS = ["attribute", "value", "side", "nodes", "numeric"]


class Design(NamedTuple):
    """The nodes' attributes. A level is one value of a categorical attribute; the first is one that all nodes share."""

    levels: Int[Any, "nodes categorical"]  # one past the last level, where the value is missing
    bins: Int[Any, "nodes numeric"]  # places among `SCORES`; a missing number is the mean
    owners: Int[Any, "levels"]  # each level's attribute


class Effects(NamedTuple):
    log_factors: Float[Any, "levels groups"]
    slopes: Float[Any, "numeric groups"]
    shapes: Float[Any, "categorical+numeric"]

    def on(
        self, levels: Int[Array, "nodes categorical"], bins: Int[Array, "nodes numeric"]
    ) -> Float[Array, "n groups"]:
        """The log of the product of each node's factors."""
        table = jnp.pad(self.log_factors, ((0, 1), (0, 0)))
        return sum((table[column] for column in levels.T), dot(jnp.asarray(SCORES)[bins], self.slopes))

    def rows(self) -> Float[Any, "levels+numeric groups"]:
        """In the order of the rows that `design_of` describes."""
        return self.log_factors.__array_namespace__().concatenate([self.log_factors, self.slopes])


def raised(concentration: Array, logs: Float[Array, "nodes groups"]) -> Float[Array, "nodes groups"]:
    return jnp.where(concentration > UNUSED, concentration * jnp.exp(jnp.clip(logs, *LOG_RANGE)), TINY)


def design_of(table: pd.DataFrame, names: Sequence[Any]) -> tuple[Design, pd.DataFrame]:
    """Also a row for each level, then for each numeric attribute. With two modes, each side has rows of its own."""
    node_sides, nodes = sides.of(table.index), len(table)
    names = list(map(str, names))
    columns = {SHARED: pd.Series(np.zeros(nodes, bool), table.index)} | {name: _column(table, name) for name in names}
    levels, bins, owners, rows = [], [], list[int](), list[tuple]()
    for name, column in columns.items():
        for side, own in enumerate(sides.ends(node_sides, nodes)[: 1 if node_sides is None else 2]):
            if attributes.is_numeric(column):
                if (binned := _binned(np.where(own, attributes.numbers(column), np.nan))) is not None:
                    bins.append(binned)
                    rows.append((name, PER_SD, side, int(column[own].count()), True))
                continue
            codes, values = attributes.categories(column)
            used, counts = np.unique(codes[own & (codes >= 0)], return_counts=True)
            if len(used) > MOST_VALUES:
                raise InputError(
                    f"The attribute {name!r} has {len(used):,} values, and a covariate can have {MOST_VALUES:,}. "
                    "Merge the rare ones or, if it is a number, make it one with astype(float)."
                )
            if len(used):
                levels.append(np.where(own & (codes >= 0), len(owners) + np.searchsorted(used, codes), -1))
                owners += [len(levels) - 1] * len(used)
                rows += [(name, str(value), side, n, False) for value, n in zip(values[used], counts, strict=True)]
    described = pd.DataFrame(rows, columns=COLUMNS)
    if silent := [name for name in names if name not in covariate_names(described)]:
        raise InputError(f"The attribute {silent[0]!r} is the same for all nodes, or missing. Leave it out.")
    design = Design(
        np.stack(levels, axis=1).astype(np.int32) % (len(owners) + 1),
        np.array(bins, np.int32).reshape(-1, nodes).T.copy(),
        np.array(owners, np.int32),
    )
    return design, described.sort_values("numeric", kind="stable", ignore_index=True)


def covariate_names(rows: pd.DataFrame | None) -> set[str]:
    """The attributes behind the rows that `design_of` gave, if a fit has any."""
    return set() if rows is None else set(rows["attribute"])


def sample_effects(design: Design, groups: int) -> Effects:
    categorical, numeric = design.levels.shape[1], design.bins.shape[1]
    shapes = numpyro.sample("shapes", dist.LogNormal(*SHAPE_PRIOR).expand([categorical + numeric]).to_event(1))
    own = jnp.broadcast_to(shapes[design.owners, None], (len(design.owners), groups))
    factors = numpyro.sample("factors", dist.Gamma(own, own, validate_args=False).to_event(2))
    slopes = jnp.zeros((0, groups))
    if numeric:
        spread = jnp.broadcast_to(shapes[categorical:, None] ** -0.5, (numeric, groups))
        slopes = numpyro.sample("slopes", dist.Normal(0.0, spread, validate_args=False).to_event(2))
    return Effects(jnp.log(jnp.maximum(factors, TINY)), slopes, shapes)


def start_values(design: Design, grouping: Float[np.ndarray, "nodes groups"]) -> dict[str, np.ndarray]:
    """Each level's factors are how much commoner the groups are there, and numbers have no effect."""
    counts = np.zeros((len(design.owners) + 1, grouping.shape[1]))
    for column in design.levels.T:
        counts += np.stack([np.bincount(column, shares, len(counts)) for shares in grouping.T], axis=1)
    expected = counts[:-1].sum(axis=1, keepdims=True) * grouping.mean(axis=0)
    numeric = design.bins.shape[1]
    return {
        "factors": ((counts[:-1] + 1) / (expected + 1)).astype(np.float32),
        "slopes": np.zeros((numeric, grouping.shape[1]), np.float32),
        "shapes": np.full(design.levels.shape[1] + numeric, np.exp(SHAPE_PRIOR[0]), np.float32),
    }


def _column(table: pd.DataFrame, name: Any) -> pd.Series:
    if name not in table.columns:
        known = f"It has: {', '.join(map(str, table.columns))}." if len(table.columns) else "It has none."
        raise InputError(
            f"The network has no node attribute {name!r}. {known} Add them with network.with_attributes (--nodes)."
        )
    return table[name]


def _binned(values: Float[np.ndarray, "nodes"]) -> Int[np.ndarray, "nodes"] | None:
    known = values[~np.isnan(values)]
    if not len(known) or known.min() == known.max():
        return None
    scores = np.nan_to_num((values - known.mean()) / known.std()).clip(-WIDEST, WIDEST)
    return np.round((scores + WIDEST) * BINS_PER_SD).astype(np.int32)
