"""Match the rows of a user's table of attributes to a network's nodes."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from mmsbjax.errors import InputError
from mmsbjax.network import attributes, labels
from mmsbjax.network.faults import refuse_cells, refuse_rows
from mmsbjax.network.labels import TEXT
from mmsbjax.network.nodetable import NodeTable
from mmsbjax.network.rows import Rows
from mmsbjax.network.sides import SIDES

type IsNode = Callable[[Any], Bool[np.ndarray, " labels"]]

_SURE_ID = r"(?i)[\W_]*(?:node|vertex|(?:node|vertex)?[\W_]*id)[\W_]*"
_LIKELY_ID = r"(?i).*id|name|label|key|index|unnamed: 0|user|person|actor|member"
_SET_INDEX = 'Index the table by node, as in table.set_index("person").'


def match(table: Any, rows: Rows) -> tuple[NodeTable, dict[str, Any]]:
    """The table by label, and the facts for the network's notes."""
    by_side = isinstance(table, Mapping) and len(table) > 0 and set(table) <= set(SIDES)
    if by_side and rows.split is not None:
        parts = [_match(each, rows, SIDES.index(side)) for side, each in table.items()]
    elif by_side and any(isinstance(each, pd.DataFrame) for each in table.values()):
        raise InputError("These attributes are by side, but the network has one mode. Give one table.")
    else:
        parts = [_match(table, rows, None)]
    tables, unmatched, titles = zip(*parts, strict=True)
    joined = NodeTable.concat(tables)
    covered = [(listed, nodes) for listed, nodes in zip(joined.modes, rows.labels_by_mode, strict=True) if len(listed)]
    return joined, {
        "unmatched_rows": sum(unmatched),
        "unlisted_nodes": sum(int((labels.locate(listed, nodes) < 0).sum()) for listed, nodes in covered),
        "node_column": " and ".join(dict.fromkeys(filter(None, titles))) or None,
    }


def among(modes: tuple[pd.Index, ...], values: Any) -> Bool[np.ndarray, " labels"]:
    """Which values are labels of any of these kinds of node."""
    return np.any([labels.locate(mode, values) >= 0 for mode in modes], axis=0)


def is_id(title: Any) -> bool:
    """Whether a column's name says that it holds the nodes."""
    return bool(re.fullmatch(_SURE_ID, str(title)))


def id_column(frame: pd.DataFrame, is_node: IsNode, cure: str) -> Any:
    """The column that holds the nodes, or None: one named so, else one of distinct values that is likely to."""
    sure = [title for title in frame.columns if is_id(title)]
    found = [title for title in sure if is_node(frame[title].dropna()).any()]
    if not found:
        found = [title for title, column in frame.items() if _holds_nodes(title, column, is_node)]
    if any(not labels.text(frame[title]).equals(labels.text(frame[found[0]])) for title in found[1:]):
        raise InputError(f"The nodes could be in the column {' or '.join(map(str, found))}. {cure}")
    return next(iter(found + sure), None)


def _holds_nodes(title: Any, column: pd.Series, is_node: IsNode) -> bool:
    """Any column of small numbers matches numbered nodes, so it also needs a name such as user_id."""
    values = column.dropna()
    wordy = labels.narrow(labels.as_index(values[:100])).dtype == TEXT
    if not len(values) or not (wordy or re.fullmatch(_LIKELY_ID, str(title))):
        return False
    return values.astype(TEXT).nunique() >= 0.75 * len(column) and bool(is_node(values).any())


def _match(table: Any, rows: Rows, side: int | None) -> tuple[NodeTable, int, str | None]:
    """One table, how many of its rows match no node, and the column that held the labels."""
    modes = rows.labels_by_mode if side is None else (rows.side_labels[side],)

    is_node = partial(among, modes)
    frame, tags = _untagged(_as_frame(table)) if rows.split is not None else (_as_frame(table), None)
    ids, title = _ids(frame, is_node, modes)
    frame = frame if title is None else frame.drop(columns=title)
    refuse_rows(ids.isna(), "the node is missing. Fill it in, or delete the row.")
    if frame.columns.empty:
        raise InputError("The table has no attributes, only nodes. Give it a column for each attribute.")
    if side is not None or rows.split is None:
        tags = np.full(len(ids), side or 0)
    elif tags is None:
        tags = _sides_of(ids, rows)
    texts = pd.Series(pd.array(labels.text(ids), dtype=TEXT))
    keys = pd.DataFrame({"side": tags, "node": ids if ids.dtype == "int64" else texts})
    refuse_cells(keys.duplicated().to_numpy(), texts, "is listed twice. Give each node one row.")

    listed = tuple(labels.as_index(ids[tags == each]) for each in range(len(rows.labels_by_mode)))
    matched = sum(int((rows.locate(each, at) >= 0).sum()) for at, each in enumerate(listed))
    if not matched and len(modes[0]):
        theirs = f'its labels look like "{ids[0]}"' if len(ids) else "it has no rows"
        raise InputError(
            f'The table matches no node: {theirs}, and the network\'s look like "{modes[0][0]}". '
            "Label its rows as the links label their ends."
        )
    order = np.concatenate([np.flatnonzero(tags == each) for each in range(len(listed))])
    columns = {name: attributes.take(attributes.plain(column), order) for name, column in frame.items()}
    return NodeTable(listed, columns), len(ids) - matched, title


def _as_frame(table: Any) -> pd.DataFrame:
    wanted = 'Give a DataFrame indexed by node, a Series, or a dict of columns such as {"age": {"ann": 31, "bob": 45}}.'
    if isinstance(table, pd.Series):
        table = table.to_frame("attribute" if table.name is None else table.name)
    elif isinstance(table, Mapping):
        # As objects, integers stay integers beside the gaps that another column's labels make.
        columns = {
            name: pd.Series(each, dtype=object) if isinstance(each, dict) else each for name, each in table.items()
        }
        try:
            table = pd.DataFrame(columns)
        except (ValueError, TypeError) as error:
            raise InputError(f"This dict does not make a table ({error}). {wanted}") from None
    if not isinstance(table, pd.DataFrame):
        files = " For a file, use mmsbjax.readers.read_attributes."
        raise InputError(f"Expected a table of attributes, got a {type(table).__name__}. {wanted}{files}")
    titles = pd.Index([str(title) for title in table.columns])
    if titles.has_duplicates:
        raise InputError(f'Two columns are called "{titles[titles.duplicated()][0]}". Rename one.')
    return table.set_axis(titles, axis=1)


def _untagged(frame: pd.DataFrame) -> tuple[pd.DataFrame, Int[np.ndarray, " rows"] | None]:
    """A two-mode table without its `side` column or level, and each row's side if it had one."""
    if frame.index.nlevels == 2 and frame.index.get_level_values(0).isin(SIDES).any():
        words, frame = pd.Series(frame.index.get_level_values(0)), frame.droplevel(0).rename_axis("node")
    elif titles := [title for title in frame.columns if title.casefold() == "side"]:
        if not frame[titles[0]].astype(TEXT).str.lower().isin(SIDES).any():
            return frame, None  # an attribute like any other
        words, frame = frame[titles[0]], frame.drop(columns=titles[0])
    else:
        return frame, None
    tags = pd.Index(SIDES).get_indexer(words.astype(TEXT).str.lower())
    refuse_cells(tags < 0, words, 'is not a side. Write "source" or "target".')
    return frame, tags


def _ids(frame: pd.DataFrame, is_node: IsNode, modes: tuple[pd.Index, ...]) -> tuple[pd.Index, str | None]:
    """Each row's label, and the column that held it. An unnamed index of integers may be only pandas' row numbers."""
    index = frame.index
    if index.name is not None or index.dtype.kind not in "iu":
        return labels.as_index(index), None
    counts_rows = index.equals(pd.RangeIndex(len(index)))
    title = id_column(frame, is_node, _SET_INDEX)
    if title is not None and (counts_rows or is_node(frame[title].dropna()).any()):
        return labels.as_index(frame[title]), title
    if (
        counts_rows
        and len(index)
        and not (is_node([0])[0] and any((labels.locate(index, mode) >= 0).all() for mode in modes))
    ):
        raise InputError(
            f"The table has no column of nodes, and its row numbers, 0 to {len(index) - 1:,}, are not the network's "
            f'labels. {_SET_INDEX} If the row numbers are meant, say so with table.rename_axis("node").'
        )
    return labels.as_index(index), None


def _sides_of(ids: pd.Index, rows: Rows) -> Int[np.ndarray, " rows"]:
    """The side that has each label, or -1."""
    source, target = (rows.locate(ids, side) >= 0 for side in (0, 1))
    cure = (
        'Add a column "side" that says source or target, or give a table for each: {"source": users, "target": films}.'
    )
    refuse_cells(source & target, pd.Series(ids), f"is the label of a source and of a target. {cure}")
    return np.select([source, target], [0, 1], -1)
