"""Condensing and comparing the tables that `evaluate` returns."""

import pandas as pd

from mmsbjax.errors import InputError

SCORES = ["log_likelihood", "gain", "auc", "average_precision"]


def summarize(table: pd.DataFrame, split: str = "test") -> pd.DataFrame:
    """For each predictor, each score's mean over intervals and then folds, and the `seconds` that a fold took.

    With several folds, each score has a standard error across them, in a column that ends in `_se`.
    """
    by_fold = _rows(table, split).groupby(["predictor", "fold"], sort=False)
    folds = by_fold[SCORES].mean().assign(seconds=by_fold.seconds.sum()).groupby("predictor", sort=False)
    summary = folds.mean()
    if table.fold.nunique() > 1:
        for name in SCORES:
            summary.insert(summary.columns.get_loc(name) + 1, f"{name}_se", folds[name].sem())
    return summary


def rate_of_increase(table: pd.DataFrame, reference: pd.DataFrame, split: str = "test") -> pd.Series:
    """(X - I) / |I| by fold and interval, for two runs' log-likelihoods. Its mean is Eq. 8 of Kobayashi and Eguchi.

    Both runs need the same data, folds, sample and seed. Folds and intervals that only one has are left out.
    """
    ours, theirs = (
        _rows(run, split).query("predictor == 'model'").set_index(["fold", "interval"]) for run in (table, reference)
    )
    ours, theirs = ours.align(theirs, join="inner", axis=0)
    if ours.empty or not ours[["pairs", "links"]].equals(theirs[["pairs", "links"]]):
        raise InputError("These runs were scored on different pairs. Give both the same data, folds, sample and seed.")
    return ((ours.log_likelihood - theirs.log_likelihood) / theirs.log_likelihood.abs()).rename("rate_of_increase")


def _rows(table: pd.DataFrame, split: str) -> pd.DataFrame:
    if split not in ("development", "test"):
        raise InputError(f'split must be "development" or "test", not {split!r}.')
    return table[table.split == split]
