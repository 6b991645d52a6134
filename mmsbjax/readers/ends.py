"""From two columns of cells to the nodes that they name."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mmsbjax.network import labels
from mmsbjax.network.faults import RowError, refuse_cells, refuse_rows
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import cast
from mmsbjax.network.sides import SIDES
from mmsbjax.readers import lists
from mmsbjax.readers.files import require_room
from mmsbjax.readers.layout import Table

_FAULTS = {
    r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!)": "is a spreadsheet's error, and not a node.",
    r"\d(?:[.,]\d{1,5})?E\+\d\d": "is an id that a spreadsheet may have rounded, merging nodes.",
}
# pandas writes a whole column as 7.0 if it once had a gap, NumPy writes 7.0e+00, R 1e+05 and a spreadsheet 1,200.
WHOLE = r"-?(?:(?:0|[1-9]\d{0,14})(?:\.0+)?|\d(?:\.\d+)?[eE]\+(?:0\d|1[0-4])|[1-9]\d{0,2}(?:[, ]\d{3}){1,4})"


def read(table: Table, roles: Mapping[str, int], split: str | None) -> tuple[pd.DataFrame, pd.Index | None]:
    """A source and a target for each link, indexed by its row: integer labels, or positions in the names returned."""
    columns = [table.columns[roles[end]] for end in SIDES]
    for end, column in zip(SIDES, columns, strict=True):
        missing = column.isna() | (column.dtype == TEXT and column == "")
        refuse_rows(missing.to_numpy(), f"the {end} is missing. Fill it in, or delete the row.")
    with ThreadPoolExecutor(2) as pool:  # Arrow works without the interpreter's lock
        source, target = pool.map(_integers, columns)
        if source is not None and target is not None:
            return pd.DataFrame({"source": source, "target": target}, copy=False), table.nodes
        (source, sources), (target, targets) = pool.map(_encoded, columns)
    links = pd.DataFrame({"source": source, "target": target + len(sources)}, copy=False)
    cells = pd.concat([sources, targets], ignore_index=True)
    is_target = np.arange(len(cells)) >= len(sources)
    try:
        refuse_cells((cells == "").to_numpy(), cells, "is blank, so an end is missing. Fill it in, or delete the row.")
        for pattern, problem in _FAULTS.items():
            refuse_cells(cells.str.fullmatch(pattern).to_numpy(), cells, f"{problem} Fix it, or export it as text.")
        listed = lists.find(cells, is_target, split)
    except RowError as error:
        raise RowError(np.argmax((links == error.row).any(axis=1)), error.problem) from None
    if listed:
        table.remarks.append(f'cells such as "{cells[next(iter(listed))]:.40}" were read as the nodes that they list')
        return _spread(
            links, pd.Series(listed, dtype=object).reindex(cells.index).fillna(cells).explode().dropna(), len(cells)
        )
    if (whole := _whole_numbers(cells, is_target)) is not None:
        table.remarks.append(f'labels such as "{cells[cells != whole].iloc[0]}" were read as integers')
        cells = whole
    return links, pd.Index(cells)


def clean(column: Any) -> pd.Series:
    """Labels as text, without the differences that nobody can see."""
    texts = pd.Series(pd.array(labels.text(column), dtype=TEXT))
    if not pc.all(pc.ascii_is_printable(pa.array(texts)), min_count=0).as_py():
        texts = texts.str.normalize("NFC").str.replace("[\0\u200b\ufeff]", "", regex=True)
        texts = texts.str.replace("[\xa0\u202f]", " ", regex=True)
        texts = texts.mask(texts.str.fullmatch("[\uff10-\uff19]+"), texts.str.normalize("NFKC"))  # full-width digits
    return texts.str.strip()


def _integers(column: pd.Series) -> np.ndarray | None:
    """The labels as integers, if all of them read back unchanged."""
    with suppress(pa.ArrowInvalid):
        if column.dtype.kind in "iu" or column.dtype == TEXT:
            numbers = cast(cells := pa.array(column), pa.int64())
            if column.dtype != TEXT or pc.all(pc.equal(numbers.cast(cells.type), cells), min_count=0).as_py():
                return numbers.to_numpy(zero_copy_only=False)
    return None


def _encoded(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's position among the distinct cells, and those. Whatever follows is done once for each."""
    if column.dtype == object:  # Parquet's lists and records
        refuse_rows(column.map(type).eq(dict).to_numpy(), "an end is a record of several values. Give one label.")
        column = column.map(lambda cell: json.dumps(cell.tolist(), default=str) if np.ndim(cell) else cell)
    codes, cells = column.factorize()
    return codes, clean(cells)


def _whole_numbers(cells: pd.Series, is_target: np.ndarray) -> pd.Series | None:
    """The labels respelled as integers, if they are whole numbers and no column holds one in two spellings."""
    if not all(each.str.fullmatch(WHOLE).all() for each in (cells[:100], cells)):
        return None
    values = cells.str.replace("[, ]", "", regex=True).astype(float)
    whole = values.astype(np.int64).astype(TEXT)
    twice = values[is_target].duplicated().any() or values[~is_target].duplicated().any()
    return None if twice or (values % 1).any() or (whole == cells).all() else whole


def _spread(links: pd.DataFrame, members: pd.Series, cells: int) -> tuple[pd.DataFrame, pd.Index]:
    """A link for each member of a cell. `members` is indexed by cell."""
    counts = np.bincount(members.index, minlength=cells)
    require_room(0, (counts[links["source"]] * counts[links["target"]]).sum())
    for end in SIDES:
        repeats = counts[links[end]]
        links = links.iloc[np.repeat(np.arange(len(links)), repeats)]
        within = np.arange(len(links)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        links = links.assign(**{end: (np.cumsum(counts) - counts)[links[end]] + within})
    return links, pd.Index(clean(members))
