"""The effects of covariates, as contrasts. A factor alone means little: all of a group's can move together."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import log_softmax, logsumexp, ndtri

from mmsbjax.errors import InputError
from mmsbjax.inference.members import central_interval
from mmsbjax.inference.pooling import Pool
from mmsbjax.inference.run import MemberKind
from mmsbjax.models.covariates import EFFECTS, SHARED
from mmsbjax.network import sides

LEVEL, FEWEST_DRAWS = 0.9, 40

type Draws = Float[np.ndarray, "draws rows groups"]


def coefficient_table(pool: Pool, rows: pd.DataFrame, groups: pd.Index) -> pd.DataFrame:
    """`rows` describes the rows of the effects, as `design_of` does."""
    drawn, tables = np.concatenate(pool.sites[EFFECTS][pool.shares > 0]).astype(float), []
    for side, part in enumerate(sides.parts(pool.split)):
        own = rows[rows["side"] == side]
        shown = (own["attribute"] != SHARED).to_numpy()
        values = _contrasts(drawn[:, own.index, part], own)[:, shown].reshape(len(drawn), -1)
        named, columns = own[shown], groups[part]
        index = [named[name].repeat(len(columns)) for name in ("attribute", "value")] + [np.tile(columns, len(named))]
        table = pd.DataFrame(_summary(values), pd.MultiIndex.from_arrays(index, names=["attribute", "value", "group"]))
        tables.append(table)
    table = pd.concat(tables)
    if pool.run.kind is not MemberKind.CHAIN:  # a variational fit has too little spread
        table[["sd", "lower", "upper"]] = np.nan
    return table


def _contrasts(effects: Draws, rows: pd.DataFrame) -> Draws:
    """How each row changes the log of the expected shares, from those of the average node."""
    nodes, numeric = rows["nodes"].to_numpy(), rows["numeric"].to_numpy()
    attributes = [own for own in rows.groupby("attribute").indices.values() if not numeric[own[0]]]

    def averaged(logs: Draws, own: np.ndarray) -> Draws:
        return logsumexp(logs, axis=1, b=(nodes[own] / nodes[own].sum())[:, None], keepdims=True)

    usual = sum(averaged(effects[:, own], own) for own in attributes)
    contrasts = effects - (effects * np.exp(log_softmax(usual, axis=2))).sum(axis=2, keepdims=True)
    for own in attributes:
        shares = log_softmax(usual - averaged(effects[:, own], own) + effects[:, own], axis=2)
        contrasts[:, own] = shares - averaged(shares, own)
    return contrasts


def _summary(values: Float[np.ndarray, "draws cells"]) -> dict[str, np.ndarray]:
    mean, spread = values.mean(axis=0), values.std(axis=0, ddof=len(values) > 1)
    # A large fit has too few draws to find the tails of, and is nearly normal.
    reach = ndtri((1 + LEVEL) / 2) * spread
    lower, upper = central_interval(values, LEVEL) if len(values) >= FEWEST_DRAWS else (mean - reach, mean + reach)
    return {"mean": mean, "sd": spread, "lower": lower, "upper": upper}


def testable(table: pd.DataFrame, covariates: set[str], names: Any) -> list[str]:
    """The attributes that were asked for or, by default, all that the prior did not use."""
    if names is None:
        chosen = [name for name in table.columns if name not in covariates] or list(table.columns)
    else:
        chosen = list(map(str, names if pd.api.types.is_list_like(names) else [names]))
    if not chosen:
        raise InputError(
            "There is no attribute to test. Add some before fitting, with network.with_attributes (--nodes)."
        )
    for name in chosen:
        if name not in table.columns:
            raise InputError(
                f"There is no attribute {name!r} to test. There are: {', '.join(table.columns) or 'none'}."
            )
        if name in covariates:
            raise InputError(
                f"{name!r} is a covariate: it helped to make the groups, so it cannot be tested against them. "
                "Read posterior.coefficients, or fit without it."
            )
    return chosen
