"""The usual names of an edge list's columns."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

_ENDS = {
    "source": "source src from sender origin follower citing caller ego",
    "target": "target dst dest destination tgt trg to receiver recipient followee followed cited callee alter",
}
_AFFIX = r"(?:node|vertex|user|id|name|label|email|address|account|station){0,2}"
_PATTERNS = {role: rf"{_AFFIX}(?:{words.replace(' ', '|')})s?{_AFFIX}" for role, words in _ENDS.items()}
_PATTERNS |= {
    "time": r"(?:unix|epoch|event|sent|created)?(?:time|date|datetime|epoch|ts|at)(?:stamp|set)?(?:utc|s|ms|sent)?",
    "period": r"t|when|sent|created|year|month|week|day|wave|period|step|timestep|snapshot",
    "weight": r"(?:edge|link)?weights?",
    "count": r"counts?|w|n|value|freq|frequency|strength",
    "type": r"type|directed",
    "flag": r"(?:is|has)?(?:tie|link|edge|linked|connected|exists|adjacent|adjacency|label|y)",
    "nominee": r"(?:best)?(?:friend|alter|nomin[a-z]+|choice|contact|advisor|neighbou?r)\d",
    "serial": r"|id|index|row|key|edgeid|unnamed\d+",
}
_NOUNS = r"(?:node|vertex|user|person|name|id|actor|author|character|member|friend|protein|gene|item|col|column|label)+"
_ACTORS = r"user|customer|person|people|member|author|actor|student|reviewer|director|woman|women|plant|host"
_THINGS = (
    r"item|film|movie|product|book|song|track|artist|event|club|group|team|paper|article|tag|page|business|venue|"
    r"course|board|company|firm|forum|topic|game|pollinator|parasite"
)
TOTALS = ("total", "totals", "sum", "grandtotal")


def key(name: Any) -> str:
    """A name without its letter case, punctuation and bracketed unit."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def called(role: str, names: Sequence[Any]) -> list[int]:
    """The columns with a usual name for `role`. An end's own name outranks the others."""
    keys = [key(name) for name in names]
    matches = [column for column, name in enumerate(keys) if re.fullmatch(_PATTERNS[role], name)]
    if role not in _ENDS:
        return matches
    addresses = [column for column in matches if "(address)" in str(names[column]).lower()]  # as Outlook has them
    return [column for column in matches if keys[column] == role] or addresses or matches


def find(wanted: Any, names: Sequence[Any]) -> list[int]:
    """The columns that a user's name refers to."""
    exact = [column for column, name in enumerate(names) if name == wanted]
    return exact or [column for column, name in enumerate(names) if key(name) and key(name) == key(wanted)]


def twins(names: Sequence[Any]) -> tuple[int, int] | None:
    """The first two columns named as a pair: node1 and node2, or user_a and user_b."""
    keys = [key(name) for name in names]
    for column, name in enumerate(keys):
        for first, second in "12", "01", "ab", "ij", "uv", "xy":
            if (len(name) > 1 or first in "iu") and name.endswith(first) and name[:-1] + second in keys:
                return column, keys.index(name[:-1] + second)
    return None


def is_third(name: Any, twin: Any) -> bool:
    """Whether `name` goes on from a pair, as friend3 does from friend1."""
    return key(name)[:-1] == key(twin)[:-1] and key(name)[-1:].isdigit()


def are_nouns(names: Sequence[Any]) -> bool:
    """Whether these are words for a column of nodes, and unlikely as nodes' own labels."""
    return all(re.fullmatch(_NOUNS + "[012abij]?", key(name)) for name in names)


def are_one_kind(names: Sequence[Any]) -> bool:
    """Whether two columns are named as a pair, by such words, or by letters alone."""
    return bool(twins(names)) or are_nouns(names) or all(len(key(name)) == 1 for name in names)


def are_two_kinds(names: Sequence[Any]) -> bool:
    """Whether two columns are named as users and films are."""
    return all(
        any(re.fullmatch(f"(?:{kind})s?(?:id|idx|no|name|title|code)?", key(name)) for name in names)
        for kind in (_ACTORS, _THINGS)
    )


def is_header(row: Sequence[str], given: Sequence[Any]) -> bool:
    """Whether a row names both ends, or holds every name that the user gave. A function in `given` decides alone."""
    if tests := list(filter(callable, given)):
        return bool(tests[0](row))
    wanted = [name for name in given if isinstance(name, str) and not re.fullmatch(r"(?i)none|(?:column )?\d+", name)]
    if wanted and len(row) > 1 and all(find(name, row) for name in wanted):
        return True
    return bool(called("source", row) and called("target", row))
