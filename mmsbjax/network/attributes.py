"""Columns of node attributes: whether each is a number or categories, and frames of them lengthened and saved."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from pandas.api.types import infer_dtype

from mmsbjax.network import labels
from mmsbjax.network.labels import TEXT

_FEW_CODES, _MOST_CODES = 5, 50
_NO_COLUMNS = pd.Index([], dtype=TEXT)


def is_numeric(column: pd.Series) -> bool:
    """Whether a column is a number, and not categories. Floats and dates are; text, flags and categoricals are not.

    Integers are categories if they look like codes: they run from 0 or 1 to at most 5, or to at most 50 with three
    quarters of the codes in use and four nodes to a code on average.
    """
    if column.dtype.kind not in "iu":
        return column.dtype.kind in "fmM"
    low, high = column.min(), column.max()
    if pd.isna(low) or low not in (0, 1) or high > _MOST_CODES:
        return True
    if high <= _FEW_CODES:
        return False
    used = column.nunique()
    return bool(used < 0.75 * (high - low + 1) or column.count() < 4 * used)


def numbers(column: pd.Series) -> Float[np.ndarray, " nodes"]:
    """The values, with NaN for a missing or infinite one. Dates are days since 1970, and durations are days."""
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True).dt.tz_localize(None) - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        column = column / np.timedelta64(1, "D")
    values = column.astype("float64").to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def categories(column: pd.Series) -> tuple[Int[np.ndarray, " nodes"], pd.Index]:
    """Each node's position among the values that occur, or -1 if it has none, and those values in order."""
    codes, values = pd.factorize(plain(column), sort=True)
    return codes, values.astype(values.dtype.categories.dtype) if values.dtype == "category" else values


def names(frame: pd.DataFrame) -> pd.Series | None:
    """The text to show beside the ids: a `name` column, or a `label` column unless it holds a few classes."""
    title = _name_column(frame)
    return None if title is None else _as_text(frame[title])


def traits(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns other than the one of `names`."""
    title = _name_column(frame)
    return frame if title is None else frame.drop(columns=title)


def none(nodes: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(index=nodes, columns=_NO_COLUMNS)


def framed(columns: Mapping[str, pd.Series], nodes: pd.Index) -> pd.DataFrame:
    """Columns whose rows follow `nodes`."""
    if not columns:
        return none(nodes)
    frame = pd.DataFrame({title: column.array for title, column in columns.items()}, copy=False)
    return frame.set_axis(nodes).set_axis(pd.Index(list(columns), dtype=TEXT), axis=1)


def plain(column: pd.Series) -> pd.Series:
    """The column as integers, floats, flags, UTC dates, durations, text, or a categorical of one of those."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = plain(pd.Series(column.cat.categories))
        if values.hasnans or not values.is_unique:
            return plain(column.astype(object)).astype("category")
        return column.cat.rename_categories(pd.Index(values))
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype == object:
        column = _inferred(column)
    kind, gaps = column.dtype.kind, column.hasnans
    if kind == "b":
        return column.astype("boolean" if gaps else bool)
    if kind == "i" or (kind == "u" and not (column >= 2**63).any()):
        return column.astype("Int64" if gaps else "int64")
    if kind == "f":
        return column.astype("float64")
    if kind == "M":
        return pd.to_datetime(column, utc=True).astype("datetime64[us, UTC]").dt.tz_localize(None)
    if kind == "m":
        return column.astype("m8[us]")
    text = _as_text(column)
    return text.mask(text == "")


def take(column: pd.Series, rows: Int[np.ndarray, " nodes"]) -> pd.Series:
    """The values at `rows`, missing at -1, and read as the whole column is."""
    gapped = column.astype({"i": "Int64", "b": "boolean"}.get(column.dtype.kind, column.dtype))
    taken = pd.Series(gapped.array.take(rows, allow_fill=True))
    if column.dtype.kind in "ib":
        taken = plain(taken)
    return _read_as(taken, is_numeric(column)) if column.dtype.kind == "i" else taken


def updated(
    frame: pd.DataFrame, nodes: pd.Index, newer: pd.DataFrame, positions: Int[np.ndarray, " newer"]
) -> pd.DataFrame:
    """`frame` lengthened to `nodes`, with the values that `newer` has for the nodes at `positions` laid over it."""
    columns = {}
    for title in dict.fromkeys([*frame.columns, *newer.columns]):
        old, new = (plain(each[title]) if title in each else pd.Series(np.nan, each.index) for each in (frame, newer))
        rows = np.full(len(nodes), -1)
        rows[: len(old)] = np.arange(len(old))
        given = np.flatnonzero(new.notna())
        rows[np.asarray(positions)[given]] = len(old) + given
        if not len(given) and title in frame:
            columns[title] = take(old, rows)
        elif not old.count():
            columns[title] = take(new, np.maximum(rows - len(old), -1))
        else:
            columns[title] = take(_joined(old, new), rows)
    return framed(columns, nodes)


def to_record(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """A frame's columns as arrays that need no pickle. Its index is left out."""
    arrays, titles = {}, [str(title) for title in frame.columns]
    for place, (_, column) in enumerate(frame.items()):
        column = plain(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            arrays[f"{place}_codes"] = column.cat.codes.to_numpy()
            arrays[f"{place}_ordered"] = np.array(bool(column.cat.ordered))
            column = pd.Series(column.cat.categories)
        if column.dtype == TEXT:
            arrays[f"{place}_text"] = _to_json(column.fillna("").tolist())
        elif column.dtype.kind in "ib" and column.hasnans:
            arrays[f"{place}_missing"] = column.isna().to_numpy()
            arrays[f"{place}_values"] = column.dropna().to_numpy(column.dtype.numpy_dtype)
        else:
            arrays[f"{place}_values"] = column.to_numpy()
    return arrays | {"columns": _to_json(titles)} if titles else {}


def from_record(arrays: Mapping[str, np.ndarray], nodes: pd.Index) -> pd.DataFrame:
    """The inverse of `to_record`. No arrays give no columns."""
    columns = {}
    for place, title in enumerate(json.loads(arrays["columns"].tobytes()) if "columns" in arrays else []):
        if f"{place}_text" in arrays:
            column = plain(pd.Series(json.loads(arrays[f"{place}_text"].tobytes()), dtype=TEXT))
        else:
            column = pd.Series(np.array(arrays[f"{place}_values"]))
        if f"{place}_missing" in arrays:
            missing = np.asarray(arrays[f"{place}_missing"])
            column = take(column, np.where(missing, -1, np.cumsum(~missing) - 1))
        if f"{place}_codes" in arrays:
            kind = pd.CategoricalDtype(pd.Index(column), bool(arrays[f"{place}_ordered"]))
            column = pd.Series(pd.Categorical.from_codes(arrays[f"{place}_codes"], dtype=kind))
        columns[title] = column
    return framed(columns, nodes)


def _name_column(frame: pd.DataFrame) -> Any:
    titles = {str(title).casefold(): title for title in reversed(frame.columns)}
    if "name" in titles:
        return titles["name"]
    label = titles.get("label")
    return None if label is None or 2 * frame[label].nunique() <= frame[label].count() else label


def _inferred(column: pd.Series) -> pd.Series:
    """Python's objects as the one kind that they all are, if there is one."""
    kind = infer_dtype(column)
    dtypes = {"boolean": "boolean", "integer": "Int64", "timedelta": "m8[us]"}
    dtypes |= dict.fromkeys(["floating", "mixed-integer-float", "decimal"], "float64")
    try:
        if kind in ("date", "datetime", "datetime64"):
            return pd.to_datetime(column, utc=True)
        return column.where(column.notna(), None).astype(dtypes.get(kind, object))
    except OverflowError, TypeError, ValueError:  # integers or dates beyond 64 bits
        return column


def _as_text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype(TEXT)
    known = column.notna().to_numpy()  # beside a gap, integers would pass through floats
    text = pd.array(labels.text(column[known].to_numpy(object)), dtype=TEXT)
    return pd.Series(
        text.take(np.where(known, np.cumsum(known) - 1, -1), allow_fill=True), column.index, name=column.name
    )


def _read_as(column: pd.Series, numeric: bool) -> pd.Series:
    """A few of a column's integers may look like codes where all of them do not, or the reverse."""
    return column if is_numeric(column) == numeric else plain(column.astype("float64" if numeric else "category"))


def _joined(old: pd.Series, new: pd.Series) -> pd.Series:
    """One column after the other, in a dtype that holds both."""
    if "category" in (old.dtype.name, new.dtype.name):
        old, new = (plain(each.astype("category")) for each in (old, new))
        if old.cat.categories.dtype.kind == new.cat.categories.dtype.kind:
            values = old.cat.categories.union(new.cat.categories, sort=False if old.cat.ordered else None)
            return pd.concat([each.cat.set_categories(values, old.cat.ordered) for each in (old, new)])
    elif old.dtype.kind == new.dtype.kind or {old.dtype.kind, new.dtype.kind} == {"i", "f"}:
        both, numeric = plain(pd.concat([old, new], ignore_index=True)), is_numeric(old)
        return _read_as(both, numeric) if numeric == is_numeric(new) else both
    return pd.concat([_as_text(old), _as_text(new)])


def _to_json(texts: list[str]) -> np.ndarray:
    return np.frombuffer(json.dumps(texts, ensure_ascii=False).encode(), np.uint8)
