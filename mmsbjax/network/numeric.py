"""Turn a column into numbers, however its decimals and thousands are written."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mmsbjax.errors import InputError
from mmsbjax.network.faults import RowError, option, refuse_cells, refuse_rows
from mmsbjax.network.labels import TEXT

_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{0}{2}]\d{{3}})+|\d+)(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][+-]?\d+)?"
_GAPS = " '\xa0\u202f\u2019"
_SPELLINGS = {".": _NUMBER.format(",", ".", _GAPS), ",": _NUMBER.format(".", ",", _GAPS)}
FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
NUMBER = f"(?:{'|'.join(_SPELLINGS.values())})"


def parse_numbers(column: pd.Series, role: str, decimal: str | None = None, *, wary: bool = False) -> np.ndarray:
    """The column as int64 or float64. Unless `wary`, a column with no comma has a decimal point."""
    if decimal not in (None, *_SPELLINGS):
        raise InputError(f'{option("decimal")} must be "." or ",", not "{decimal}".')
    missing = f"the {role} is missing. Fill it in, or delete the row."
    invalid = f"is not a number. Fix the row, or name another column (or none) with {option(role)}."
    refuse_rows(column.isna().to_numpy(), missing)
    if column.dtype.kind in "biuf":
        values = column.to_numpy("float64" if column.dtype.kind == "f" else "int64", copy=True)
    else:
        column = column.astype(TEXT)
        refuse_rows((column == "").to_numpy(), missing)
        flagged = role == "weight" and sample(column).str.lower().isin(FLAGS).any()
        values = _from_text(column.str.lower().replace(FLAGS) if flagged else column, decimal, wary, invalid)
    refuse_cells(~np.isfinite(values), column, invalid)
    return values


def _from_text(column: pd.Series, decimal: str | None, wary: bool, invalid: str) -> np.ndarray:
    with suppress(pa.ArrowInvalid):
        return _cast(column, (pa.int64(),) if wary or decimal == "," else (pa.int64(), pa.float64()))
    cells = pd.Series(pd.array(pc.utf8_normalize(pa.array(column), "NFKC"), dtype=TEXT)).str.strip()
    cells = cells.str.replace("\u2212", "-")
    fits = {mark: cells.str.fullmatch(_SPELLINGS[mark]).to_numpy() for mark in decimal or _SPELLINGS}
    mark = max(fits, key=lambda mark: fits[mark].sum())
    refuse_cells(~fits[mark], column, invalid)
    if decimal is None and all(fit.all() for fit in fits.values()):
        doubtful = cells.str.contains("[.,]" if wary else ",").to_numpy()
        if doubtful.any():
            row = int(np.argmax(doubtful))
            cure = f"Name the decimal mark, with {option('decimal', '.')} or {option('decimal', ',')}."
            raise RowError(row, f'"{cells[row]}" could have decimals or thousands. {cure}')
    plain = cells.str.replace(rf"^\+|[^0-9eE+\-{mark}]", "", regex=True).str.replace(",", ".")
    return _cast(plain, (pa.int64(), pa.float64()))


def _cast(column: pd.Series, types: tuple[pa.DataType, ...]) -> np.ndarray:
    cells = pa.array(column)
    for kind in types[:-1]:
        with suppress(pa.ArrowInvalid):
            return cast(cells, kind).to_numpy(zero_copy_only=False)
    return cast(cells, types[-1]).to_numpy(zero_copy_only=False)


def sample(column: pd.Series, run: int = 50) -> pd.Series:
    """Up to 40 runs of cells from all parts of a column: a stride would have Arrow copy the whole column."""
    if len(column) <= 40 * run:
        return column
    return pd.concat([column.iloc[start : start + run] for start in np.linspace(0, len(column) - run, 40, dtype=int)])


def cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow writes an error for every cell that it cannot cast, which is slow, so try a few cells first."""
    cells[:1_000].cast(kind)
    return cells.cast(kind)
