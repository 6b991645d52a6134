"""From a matrix to its nodes and entries. Its shape and labels tell whether it has one kind of node or two."""

from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network import labels, sides
from mmsbjax.network.faults import ask_modes, option
from mmsbjax.network.rows import Rows


def matrix_rows(matrix: Any, nodes: Any, directed: bool | None, two_mode: bool | None) -> tuple[Rows, bool]:
    """A row for each entry that is not 0, with NaN included, and whether the links are directed."""
    from scipy import sparse

    if isinstance(matrix, pd.DataFrame) and not all(axis.equals(pd.RangeIndex(len(axis))) for axis in matrix.axes):
        matrix, named, two_mode = _unlabelled(matrix, two_mode)
        nodes = named if nodes is None else nodes
    entries = _entries(matrix)
    height, width = entries.shape
    if two_mode is None and 2 in (height, width) and max(height, width) > 3:
        raise InputError(
            f"The matrix has shape {entries.shape}, as a list of pairs has. For those, use Network.from_pandas. "
            "If its rows and columns are two kinds of node, give two_mode=True (--two-mode)."
        )
    if two_mode or (two_mode is None and height != width):
        both = [range(height), range(width)] if nodes is None else sides.declared(nodes)
        sources, targets = map(_one_label_each, both, entries.shape, ("row", "column"), strict=True)
        index, split, directed = sides.join(sources, targets), height, True
    elif height != width:
        raise InputError(
            f"The matrix has shape {entries.shape}, and one kind of node needs a square one. "
            f"Leave out {option('two_mode')}."
        )
    else:
        index, split = _one_label_each(range(height) if nodes is None else nodes, height, "row"), None
        lopsided = _lopsided(entries)
        if directed is False and len(lopsided):
            row, column = index[lopsided[0]]
            raise InputError(
                f"The matrix is declared undirected, but its entries ({row}, {column}) and ({column}, {row}) differ. "
                f"Make it symmetric, or read it with {option('directed')}."
            )
        directed = len(lopsided) > 0 if directed is None else directed
    entries = entries.tocoo() if directed else sparse.triu(entries, format="coo")
    source, target = entries.row.astype(np.int32), entries.col.astype(np.int32) + (split or 0)
    return Rows(index, np.ones(len(index), bool), source, target, None, entries.data, split), directed


def _entries(matrix: Any) -> Any:
    from scipy import sparse

    if not sparse.issparse(matrix):
        try:
            matrix = np.ma.filled(matrix.astype(float), np.nan) if np.ma.isMA(matrix) else np.asarray(matrix)
            matrix = matrix if matrix.dtype.kind in "biuc" else matrix.astype(float, copy=False)
        except TypeError, ValueError:
            raise InputError(
                "An adjacency matrix holds only numbers, in rows of one length. Check its cells."
            ) from None
    if len(matrix.shape) != 2:
        raise InputError(f"A matrix has rows and columns, and this has shape {matrix.shape}. Give one matrix.")
    if matrix.dtype.kind == "c":
        raise InputError("The matrix holds complex numbers. Give their absolute values.")
    entries = sparse.coo_array(matrix).astype(float).tocsr()
    entries.eliminate_zeros()
    return entries


def _lopsided(entries: Any) -> np.ndarray:
    """The places where a square matrix differs from its transpose."""
    comparable = entries.copy()
    comparable.data[np.isnan(comparable.data)] = np.finfo(float).max
    return np.column_stack((abs(comparable / 2 - comparable.T / 2) > 1e-9 * abs(comparable)).nonzero())


def _one_label_each(given: Any, count: int, line: str) -> pd.Index:
    nodes = labels.as_nodes(given)
    if len(nodes) != count:
        raise InputError(f"The matrix has {count:,} {line}s but {len(nodes):,} labels. Give one label a {line}.")
    return nodes


def _unlabelled(frame: pd.DataFrame, two_mode: bool | None) -> tuple[Any, Any, bool]:
    """A labelled matrix's cells, its nodes, and whether it is two-mode."""
    rows, columns = labels.as_nodes(frame.index), labels.as_nodes(frame.columns)
    shared = int((labels.locate(rows, columns) >= 0).sum())
    square = len(rows) == len(columns)
    unnamed = [isinstance(axis, pd.RangeIndex) for axis in frame.axes]
    if two_mode is None:
        two_mode = not (square and (shared == len(rows) or any(unnamed))) and _has_two_kinds(frame, shared)
    if two_mode:
        return frame, {"source": rows, "target": columns}, True
    if square and shared < len(rows) and (any(unnamed) or not shared):  # the same nodes, in the same order
        return frame, columns if unnamed[0] or _is_counted(rows) else rows, False
    nodes = labels.extend(rows, columns)  # a cross-tabulation has no row for a node that never sends
    placed = frame.set_axis(range(len(rows))).set_axis(labels.locate(nodes, columns), axis=1)
    return placed.reindex(index=range(len(nodes)), columns=range(len(nodes)), fill_value=0), nodes, False


def _has_two_kinds(frame: pd.DataFrame, shared: int) -> bool:
    """For a matrix whose rows and columns are not labelled alike. `shared` labels stand on both."""
    rows, columns = map(labels.as_index, frame.axes)
    counted = [_is_counted(rows), _is_counted(columns)]
    if len(rows) == len(columns) and not shared:
        entries = _entries(frame)
        adjacency = len(np.unique(entries.diagonal())) == 1 or not len(_lopsided(entries))
        if adjacency == any(counted):
            return not adjacency
    elif not shared or (len(rows) != len(columns) and all(counted)):
        return True
    elif "int64" not in (rows.dtype, columns.dtype) and 2 * shared >= min(frame.shape):
        return False
    raise ask_modes(f'The matrix\'s rows ("{rows[0]}", ...) and columns ("{columns[0]}", ...)')


def _is_counted(nodes: pd.Index) -> bool:
    """Whether these labels only count from 0 or 1."""
    return nodes.dtype == "int64" and any(np.array_equal(nodes, np.arange(len(nodes)) + first) for first in (0, 1))
