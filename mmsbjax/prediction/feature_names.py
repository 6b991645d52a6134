"""The names of the prediction features. Saved regressions refer to them, so change one only with a migration."""

from collections.abc import Iterable

from mmsbjax.errors import InputError

_PAIR_HISTORY = ("linked", "age", "share lately", "share earlier", "times", "amount last", "amount lately", "amount")
_ENDPOINT_TEMPLATES = (
    *("{} sends", "{} receives", "{} is mutual", "{}'s isolation", "{}'s neighbours"),
    *(
        "{} is new",
        "{}'s age",
        "{}'s silence",
        "{}'s last links",
        "{}'s recent links",
        "{}'s other links",
        "{} repeats",
    ),
)
FEATURE_NAMES = frozenset(
    {
        *("model", "reverse", "reverse unknown", "reciprocity", "past"),
        *("common neighbours", "allocation", "cosine", "like senders", "like receivers", "short walks", "long walks"),
        *("both send to", "source to target through", "target to source through", "both receive from"),
        *(template.format(name) for template in ("{}", "reverse {}") for name in _PAIR_HISTORY),
        *(template.format(endpoint) for template in _ENDPOINT_TEMPLATES for endpoint in ("source", "target")),
    }
)
OPTIONAL_FEATURE_NAMES = frozenset({"short walks"})  # a stream stops computing it when its graph grows too large


def validate_feature_names(names: Iterable[str]) -> None:
    if unknown := sorted(set(names) - FEATURE_NAMES):
        raise InputError(
            f"The pair effects use the feature {unknown[0]!r}, which this release does not compute. If they come from "
            "a saved file, upgrade mmsbjax or restore the file from a backup."
        )
