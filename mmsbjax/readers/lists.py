"""Cells that list several nodes, as a mail's recipients do."""

import json
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from mmsbjax.network import labels
from mmsbjax.network.faults import RowError, option
from mmsbjax.network.labels import TEXT

_ADDRESS = r'[^\s<>,;:|"@()\[\]{}]+@[^\s<>,;|"@()\[\]{}]+'
_MAILED = rf"<(?:mailto:)?{_ADDRESS}>|@\S.*[\s,;|].*\S@|\S@\S+\.\w+(?: ?[,;']| \()|; ?{_ADDRESS}"
# An address in angle brackets after a name, a bare address with perhaps a name after it, or a name alone.
_RECIPIENT = (
    rf'(?:"[^"]*"|[^<>;@"])*(?:{_ADDRESS}\s*)?<(?:mailto:)?({_ADDRESS})>'
    rf"|({_ADDRESS})(?: \([^@()]*\))?|(\w[^;,|@]*)(?![^;,|])"
)
_HANDLES = r"@\w+(?:[\s,;|]+@\w+)+"
_BRACKETS = r"(?:\[.*\]|\{.*\}|c\(.*\))"
_ITEM = r""""(?:[^"\\]|\\.)*"|'[^']*'|[^\s,][^,]*"""


def find(cells: pd.Series, is_target: np.ndarray, split: str | None) -> dict[int, list[str]]:
    """The labels in each cell that is not one plain label. `cells` are the distinct sources, then the targets."""
    odd = cells[cells.str.contains(rf"[,;|\n<\[{{(]|@.*@|^\d+ \d|{re.escape(split or ',')}")]
    if split == "none" or not len(odd):
        return {}
    bracketed = cells.str.fullmatch(_BRACKETS).to_numpy()
    whole = [bracketed[~is_target].all(), bracketed[is_target].all()]
    listed = bracketed & (cells.str.match(r"""(?:c\(|.["'])""") | (np.take(whole, is_target * 1) & (sum(whole) == 1)))
    lists = {at: _items(cell) for at, cell in cells[listed].items()}
    for at, cell in odd[odd.str.contains(_MAILED) & ~listed[odd.index]].items():
        lists[at] = ["".join(found).strip("' ") for found in re.findall(_RECIPIENT, cell)]
    lists |= {at: re.findall(r"@\w+", cell) for at, cell in odd[odd.str.fullmatch(_HANDLES)].items()}
    for mark in [split] if split else ";|\n, ":
        joined = odd[odd.str.contains(mark, regex=False) & ~odd.index.isin(lists)]
        joined = joined if split or mark != " " else joined[joined.str.fullmatch(r"[\d ]+")]
        if len(joined) and (split or _separates(mark, joined, cells, is_target[joined.index])):
            lists |= {at: [part for part in cell.split(mark) if part.strip()] for at, cell in joined.items()}
    return {at: list(dict.fromkeys(map(str.strip, each))) for at, each in lists.items()}


def _items(cell: str) -> list[str]:
    """The items of a list as Python, JSON, R or a database prints it."""
    items = [item.strip() for item in re.findall(_ITEM, cell.removeprefix("c")[1:-1])]
    with suppress(ValueError):
        return [json.loads(item) if item.startswith('"') else item.strip("'") for item in items]
    return [item.strip("'\"") for item in items]


def _separates(mark: str, joined: pd.Series, cells: pd.Series, is_target: np.ndarray) -> bool:
    """Lists stand at one end, and their parts are nodes elsewhere. Neither holds for "Lee, Ann"."""
    if joined[is_target].isin(joined[~is_target]).any():
        return False
    parts = joined[:10_000].str.split(mark, regex=False).explode().astype(TEXT).str.strip()
    parts = parts[parts != ""]
    known = pd.Series(labels.locate(pd.Index(cells), parts) >= 0, parts.index).groupby(level=0)
    one_end, recurring = len(set(is_target)) == 1, not parts.is_unique
    share = known.sum().sum() / max(len(parts), 1)
    if one_end and known.all().any() and share > 0.6:
        return True
    likely = len(joined) > 1 or f"{mark} " in joined.iloc[0] if mark in ";|" else known.size().max() > 2 and recurring
    if known.all().any() or (one_end and (likely or share > 0.3)):
        cure = f"Say which, with {option('split', mark if mark.strip() else '...')} or {option('split', 'none')}."
        at = known.mean().idxmax() if len(parts) else joined.index[0]
        raise RowError(at, f'"{cells[at]:.60}" could be one node or a list of several. {cure}')
    return False
