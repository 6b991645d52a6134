"""`mmsbjax predict`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import mmsbjax as mx
from mmsbjax.cli.console import print_csv
from mmsbjax.cli.options import READER, path_or_input
from mmsbjax.errors import InputError, require_memory

BYTES_PER_LINK = 100  # while the likeliest are ranked


def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out folder of fit or track, or a saved file.")],
    pairs: Annotated[str | None, Argument(metavar="[PAIRS]", help="A file of pairs; - for standard input.")] = None,
    top: Annotated[int | None, Option(min=1, metavar="N", help="List the N likeliest links.")] = None,
    source: Annotated[
        str | None, Option(metavar="NODE", help="With --top, only this node's links. With PAIRS, the senders' column.")
    ] = None,
    new: Annotated[bool, Option("--new", help="With --top, leave out the pairs that have been linked.")] = False,
    unknown: Annotated[
        Literal["raise", "prior"], Option(help="Refuse a node that was never seen, or take it for a typical one.")
    ] = "raise",
    why: Annotated[bool, Option("--why", help="Add a column with the main reasons, for up to 10,000 pairs.")] = False,
    weights: Annotated[
        bool, Option("--weights", help="Add a column with the expected weight, in which no link counts as 0.")
    ] = False,
    no_pair_effects: Annotated[
        bool, Option("--no-pair-effects", help="Use the groups alone, without a pair's neighbours, reverse and past.")
    ] = False,
    target: READER["target"] = None,  # type: ignore[valid-type]
    header: READER["header"] = None,  # type: ignore[valid-type]
    separator: READER["separator"] = None,  # type: ignore[valid-type]
    encoding: READER["encoding"] = None,  # type: ignore[valid-type]
    sheet: READER["sheet"] = None,  # type: ignore[valid-type]
) -> None:
    """Print link probabilities as CSV.

    Give a file of pairs, or --top for the likeliest. After `track`, they are for the next interval.
    """
    from mmsbjax.network.tables import read_pairs, with_names

    reading = {"target": target, "header": header, "separator": separator, "encoding": encoding, "sheet": sheet}
    if (pairs is None) == (top is None):
        raise InputError("Give either a file of PAIRS or --top N, as in `mmsbjax predict DIR --top 20`.")
    for_pairs = reading | {"unknown": unknown == "prior" or None, "no-pair-effects": no_pair_effects or None}
    for name, value in (for_pairs if top else {"new": new or None}).items():
        if value is not None:
            raise InputError(f"--{name} goes with {'PAIRS, not --top' if top else '--top, not PAIRS'}. Leave it out.")
    if why and no_pair_effects:
        raise InputError("--why explains the whole prediction, so it cannot go with --no-pair-effects. Leave one out.")
    result = mx.load(folder.expanduser())
    if isinstance(result, mx.ParticleFilter):
        if not result.history.links.sum():
            raise InputError(
                f"{folder} has absorbed no link yet. Track a later export, or close its interval with --until."
            )
        result = result.posterior
    if weights and not result.weighted:
        raise InputError(f"{folder} did not model weights. Leave out --weights, or fit or track anew with --weighted.")
    if pairs is None:
        table = _top_links(result, top, source, new)
    else:
        table = read_pairs(path_or_input(pairs), result.nodes, source=source, **reading)
    if why:
        table = result.explain(table[["source", "target"]], unknown=unknown)
    elif pairs is not None:
        table = table.assign(probability=result.predict(table, pair_effects=not no_pair_effects, unknown=unknown))
    if weights:
        expected = result.predict_weight(table, pair_effects=not no_pair_effects, unknown=unknown)
        table.insert(3, "expected_weight", expected)
    print_csv(with_names(table, result.attributes))


def _top_links(posterior: Any, top: Any, source: str | None, new: bool) -> Any:
    from mmsbjax.network import sides

    if source is not None and sides.locate(posterior.nodes, [source], 0)[0] < 0:
        kind = "source" if posterior.two_mode else "node"
        raise InputError(f"--source: there is no {kind} {source!r}. Check its spelling and letter case.")
    top = min(top, len(posterior.nodes) ** (2 if source is None else 1))
    require_memory(BYTES_PER_LINK * top, f"Ranking {top:,} links", "Give a smaller --top.")
    return posterior.top_links(top, source=source, new_only=new)
