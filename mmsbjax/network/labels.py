"""The user's node labels. Two labels are one node when their text is the same: 7 and "7", but not "007"."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from mmsbjax.errors import InputError

TEXT = pd.StringDtype("pyarrow", np.nan)  # pandas' "str", whatever the user's options say


def as_index(labels: Any) -> pd.Index:
    """Labels as a flat index of int64, float64, text or, for anything else, objects."""
    if isinstance(labels, str | bytes) or not np.iterable(labels) or getattr(labels, "ndim", 1) != 1:
        raise InputError(f"Expected a list of node labels, got {labels!r:.60}. For one node, write [label].")
    if isinstance(labels, pd.MultiIndex) or not isinstance(labels, pd.Index | pd.Series | np.ndarray | range):
        labels = np.fromiter(labels, object)
    index = pd.Index(labels, tupleize_cols=False, copy=False).rename(None)
    if isinstance(index.dtype, pd.CategoricalDtype):
        index = pd.Index(np.asarray(index), tupleize_cols=False)
    if len(index) == 0:
        return pd.Index([], dtype="int64")
    kind = "missing" if index.hasnans else index.inferred_type
    if kind == "string":
        return index.astype(TEXT)
    if kind == "integer":
        return (
            index.astype("int64", copy=False) if -(2**63) <= index.min() <= index.max() < 2**63 else index.astype("O")
        )
    if kind == "floating":
        # pandas and NumPy turn integers into floats at the least excuse.
        values = index.to_numpy("float64")
        return pd.Index(values.astype("int64") if _is_whole(values).all() else values)
    return index.astype(object)


def text(labels: Any) -> pa.LargeStringArray:
    """Each label's text."""
    index = as_index(labels)
    if index.dtype == "int64" or index.dtype == TEXT:
        array = pa.array(index).cast(pa.large_string())
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return pa.array([str(_plain(label)) for label in index], pa.large_string(), mask=index.isna())


def narrow(labels: pd.Index) -> pd.Index:
    """Text labels as integers if all of them read back unchanged, else as they are."""
    if labels.inferred_type != "string":
        return labels
    if not _integers(text(labels[:100]))[0].all():
        return labels
    is_integer, values = _integers(text(labels))
    return pd.Index(values) if is_integer.all() else labels


def locate(nodes: pd.Index, labels: Any) -> Int[np.ndarray, " labels"]:
    """The position in `nodes` of each label, or -1 if it is unknown."""
    labels = as_index(labels)
    if nodes.dtype == labels.dtype == "int64":
        return nodes.get_indexer(labels)
    return pc.index_in(text(labels), value_set=text(nodes)).fill_null(-1).to_numpy().astype(np.intp)


def extend(nodes: pd.Index, labels: Any) -> pd.Index:
    """`nodes`, then the labels not among them. Integers stay integers while they can; mixed kinds become text."""
    labels = as_index(labels)
    unseen = _distinct(labels[locate(nodes, labels) < 0])
    if len(unseen) == 0 or len(nodes) == 0:
        return nodes if len(nodes) else unseen
    if nodes.dtype == "int64":
        unseen = narrow(unseen)
    if nodes.dtype == unseen.dtype:
        return nodes.append(unseen)
    if TEXT not in (nodes.dtype, unseen.dtype):
        return as_index([*nodes, *unseen])
    return _text_index(nodes).append(_text_index(unseen))


def encode(columns: Sequence[Any]) -> tuple[pd.Index, list[Int[np.ndarray, " rows"]]]:
    """The distinct labels of all columns in canonical order, and each column as positions among them.

    The order is whole numbers by value, then the rest by text, so a label's type does not move it.
    """
    indexes = [as_index(column) for column in columns]
    filled = [index for index in indexes if len(index)]
    if filled and all(index.dtype == "int64" for index in filled):
        low, high = int(min(index.min() for index in filled)), int(max(index.max() for index in filled))
        if high - low < 4 * sum(map(len, filled)):
            return _encode_dense([index.to_numpy() - low for index in indexes], low, high)
    with ThreadPoolExecutor(2) as pool:  # Arrow hashes text without the interpreter's lock
        factors = list(pool.map(pd.Index.factorize, indexes))
    if filled and all(index.dtype == filled[0].dtype != object for index in filled):
        nodes = filled[0][:0].append([uniques for _, uniques in factors if len(uniques)])
        merged, nodes = nodes.factorize() if len(filled) > 1 else (np.arange(len(nodes)), nodes)
        order = _canonical_order(nodes)
        rank = np.empty(len(nodes), np.int32)
        rank[order] = np.arange(len(nodes))
        places = np.split(rank[merged], np.cumsum([len(uniques) for _, uniques in factors])[:-1])
        return nodes[order], [place[codes] for place, (codes, _) in zip(places, factors, strict=True)]
    nodes = as_index([])
    for _, uniques in factors:
        nodes = extend(nodes, uniques)
    nodes = nodes[_canonical_order(nodes)]
    return nodes, [locate(nodes, uniques).astype(np.int32)[codes] for codes, uniques in factors]


def as_nodes(labels: Any) -> pd.Index:
    """Labels that must each name a node of their own, in the order given."""
    nodes = as_index(labels)
    if nodes.hasnans:
        raise InputError("A node's label is missing (None or NaN). Give every node a label.")
    repeated = (nodes if nodes.dtype == "int64" else _text_index(nodes)).duplicated()
    if repeated.any():
        raise InputError(f'Two nodes have the label "{nodes[repeated][0]}". Give each node a label of its own.')
    return nodes


def as_pairs(pairs: Any) -> tuple[pd.Index, pd.Index]:
    """The sources and targets of a two-column DataFrame or array, or of a sequence of 2-tuples."""
    wanted = 'Give a two-column DataFrame or array, or a list of 2-tuples such as [("ann", "bob")].'
    ends: Any
    if isinstance(pairs, pd.DataFrame):
        if {"source", "target"} <= set(pairs.columns):
            pairs = pairs[["source", "target"]]
        ends = [column for _, column in pairs.items()] or [[], []]
    elif hasattr(pairs, "__array__") and np.ndim(pairs) == 2:
        ends = np.asarray(pairs).T
    elif isinstance(pairs, str | bytes) or not np.iterable(pairs):
        raise InputError(f"Expected pairs of nodes, got {pairs!r:.60}. {wanted}")
    else:
        pairs = list(pairs)
        for pair in pairs:
            if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
                raise InputError(f"{pair!r:.60} is not a pair of nodes. {wanted}")
        ends = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if len(ends) != 2:
        raise InputError(f"Pairs need 2 columns, and these have {len(ends)}. {wanted}")
    source, target = map(as_index, ends)
    if source.hasnans or target.hasnans:
        raise InputError(f"Pair {np.argmax(source.isna() | target.isna())} has a missing end. Fill it in or drop it.")
    return source, target


def to_arrays(nodes: pd.Index) -> dict[str, np.ndarray]:
    """Labels as plain arrays. Numbers, text and tuples of them keep their type; other objects become their text."""
    nodes = as_index(nodes)
    if nodes.dtype in ("int64", "float64"):
        return {"numbers": nodes.to_numpy()}
    values = nodes.tolist() if nodes.dtype == TEXT else [_plain(label) for label in nodes]
    return {"json": np.frombuffer(json.dumps(values, ensure_ascii=False, separators=(",", ":")).encode(), np.uint8)}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> pd.Index:
    """The inverse of `to_arrays`."""
    if "numbers" in arrays:
        return pd.Index(arrays["numbers"])
    values = json.loads(arrays["json"].tobytes())
    return as_index([_plain(value) if isinstance(value, list) else value for value in values])


def _plain(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, tuple | list):
        return tuple(map(_plain, label))
    if isinstance(label, float) and _is_whole(label):
        return int(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, int | float | str) else str(label)


def _is_whole(values: Any) -> Any:
    return (np.abs(values) <= 2**53) & (np.floor(values) == values)


def _text_index(labels: pd.Index) -> pd.Index:
    return pd.Index(pd.array(text(labels), dtype=TEXT))


def _distinct(labels: pd.Index) -> pd.Index:
    labels = as_index(labels.unique())
    if labels.dtype == object and (as_text := _text_index(labels)).has_duplicates:
        return as_text.unique()
    return labels


def _integers(texts: pa.Array) -> tuple[Bool[np.ndarray, " labels"], Int[np.ndarray, " labels"]]:
    """Which texts are an int64 written the usual way, and their values (0 for the others)."""
    usual = pc.match_substring_regex(texts, r"^(0|-?[1-9][0-9]{0,18})$").fill_null(False)
    digits = pc.utf8_ltrim(texts, "-")
    fits = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less_equal(digits, str(2**63 - 1)))
    is_integer = pc.and_kleene(usual, fits)
    return is_integer.to_numpy(zero_copy_only=False), pc.if_else(is_integer, texts, "0").cast(pa.int64()).to_numpy()


def _canonical_order(nodes: pd.Index) -> Int[np.ndarray, " nodes"]:
    if nodes.dtype == "int64":
        return np.argsort(nodes.to_numpy())
    texts = text(nodes)
    is_integer, values = _integers(texts)
    numbers, words = np.flatnonzero(is_integer), np.flatnonzero(~is_integer)
    return np.r_[numbers[np.argsort(values[numbers])], words[pc.sort_indices(texts.take(words)).to_numpy()]]


def _encode_dense(columns: list[np.ndarray], low: int, high: int) -> tuple[pd.Index, list[np.ndarray]]:
    """A look-up table is several times quicker than hashing, for integers that lie close together."""
    present = np.zeros(high - low + 1, bool)
    for column in columns:
        present[column] = True
    position = np.cumsum(present, dtype=np.int32) - 1
    return pd.Index(np.flatnonzero(present) + low), [position[column] for column in columns]
