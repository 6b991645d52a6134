"""Credible intervals for memberships and blocks."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from mmsbjax.errors import InputError
from mmsbjax.inference.members import central_interval
from mmsbjax.inference.pooling import Pool
from mmsbjax.inference.run import MemberKind
from mmsbjax.network import sides


class Intervals(NamedTuple):
    """Each table has `mean`, `sd`, `lower` and `upper`."""

    memberships: pd.DataFrame  # by node and group
    blocks: pd.DataFrame  # by source_group and target_group


def tails(level: float) -> Float[np.ndarray, "2"]:
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.9, not {level!r}.")
    return np.array([1 - level, 1 + level]) / 2


def credible_intervals(pool: Pool, memberships: pd.DataFrame, blocks: pd.DataFrame, level: float) -> Intervals:
    """Equal-tailed intervals around the given means."""
    require_draws(pool, level)
    drawn_memberships, drawn_blocks = pool.summarise(pool.kept_samples()[pool.shares > 0])

    def table(mean: pd.DataFrame, values: np.ndarray, names: list[str]) -> pd.DataFrame:
        values = values.reshape(-1, mean.size)
        (lower, upper), spread = central_interval(values, level), values.std(axis=0, dtype=float)
        rows = mean.index.repeat(len(mean.columns))
        levels = [*map(rows.get_level_values, range(rows.nlevels)), np.tile(mean.columns, len(mean))]
        index = pd.MultiIndex.from_arrays(levels, names=names)
        columns = {
            "mean": mean.to_numpy().ravel(),
            "sd": spread,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(columns, index, dtype=float)

    shares = table(memberships, drawn_memberships, [*memberships.index.names, "group"])
    if (node_sides := sides.of(memberships.index)) is not None:
        shares = shares[sides.own_groups(node_sides, memberships.shape[1], pool.split).ravel()]
    return Intervals(shares, table(blocks, drawn_blocks, ["source_group", "target_group"]))


def require_chains(pool: Pool, what: str, otherwise: str = "") -> None:
    """Only a Markov chain's draws have the posterior's spread."""
    if pool.run.kind is MemberKind.PARTICLE:
        raise InputError(
            f"A filter gives no {what}, because its particles share ancestors and have too little spread. "
            f"Fit the period that you want: mx.fit(network.between(start, end), model).{otherwise}"
        )
    if pool.run.kind is MemberKind.START:
        raise InputError(
            f"This fit by SVI gives no {what}, because its draws have too little spread. Call mx.fit(network, model) "
            f"for a built-in model, or mx.fit(network, model, mx.NUTS()) for one of your own.{otherwise}"
        )


def require_draws(pool: Pool, level: float) -> None:
    tails(level)
    require_chains(pool, "intervals")
    count = (pool.shares > 0).sum() * pool.kept_samples().blocks.shape[1]
    needed = math.ceil((1 + level) / (1 - level) - 1e-9)
    if count >= needed:
        return
    if pool.run.steps_per_draw == 1:
        cure = "Run the chains for longer"
    else:
        cure = "A large fit keeps few draws, to save memory: raise the method's draw_megabytes"
    lower = f", or ask for level={math.floor(100 * (count - 1) / (count + 1)) / 100} at most" if count > 2 else ""
    raise InputError(f"An interval at level {level} needs {needed} draws, and this fit has {count}. {cure}{lower}.")
