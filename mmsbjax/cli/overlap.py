"""Whether a row that two exports have is one event or two. It matters only where a pair's rows add up."""

import numpy as np
from jaxtyping import Bool

from mmsbjax.cli.ledger import HashedRows, among
from mmsbjax.errors import InputError
from mmsbjax.network import Network
from mmsbjax.network.times import scalar
from mmsbjax.words import counted

COARSE_SHARE = 0.2  # of the rows; by chance, one in sixty falls on a whole minute
NEW = "--exports new if each export has only new rows"
OVERLAPPING = "--exports overlapping if exports repeat rows"
TOTALS = "--exports totals if a row is a pair's total so far for its time"


def rows_add_up(weighted: bool, *parts: Network) -> bool:
    """In a binary model with no least weight, a pair's second row changes nothing, unless some are negative."""
    return weighted or any(
        part.min_weight is not None or np.any(part.to_arrays().get("weights", 0) < 0) for part in parts
    )


def has_coarse_times(rows: Network) -> bool:
    """Days, whole minutes or plain numbers, which two events of one pair can well share."""
    times = rows.to_arrays()["times"]
    return not rows.dated or bool(np.mean(times == times.astype("M8[m]")) > COARSE_SHARE)


def require_overlap(held: Network, export: Network, repeated: int) -> None:
    """Ask which kind of export this is, unless it shows that its `repeated` rows are the ones that are held."""
    if not repeated or not has_coarse_times(export) or _goes_back_over(held, export):
        return
    kinds = [NEW, OVERLAPPING, TOTALS] if "weights" in export.to_arrays() else [NEW, OVERLAPPING]
    raise _ask(export, repeated, "and such times cannot tell a second event from a second copy", kinds)


def refuse_revisions(held: Network, export: Network) -> None:
    """Ask about rows that may be totals which have grown since the last export: adding them would count twice."""
    old, new = HashedRows.of(held), HashedRows.of(export)
    old_events, new_events = old.events(), new.events()
    gone, come = old.occasions()[~among(old_events, new_events)], new.occasions()[~among(new_events, old_events)]
    if revised := int(among(come, gone).sum()):
        problem = "and another weight, which may add to that one or replace it"
        raise _ask(export, revised, problem, [NEW, OVERLAPPING, TOTALS])


def superseded(older: Network, newer: Network) -> Network:
    """The rows of both, but for the older ones with the pair and time of a newer one."""
    kept = ~among(*(HashedRows.of(rows, loops=True).occasions() for rows in (older, newer)))
    return Network.concat([_only(older, kept), newer])


def _only(rows: Network, kept: Bool[np.ndarray, "rows"]) -> Network:
    arrays = rows.to_arrays()
    columns = {name: arrays[name][kept] for name in ("source", "target", "times", "weights") if name in arrays}
    return Network.from_arrays(arrays | columns)


def _ask(export: Network, rows: int, problem: str, kinds: list[str]) -> InputError:
    return InputError(
        f"{export.notes.file} has {counted(rows, 'row')} with the pair and time of an earlier export's, {problem}. "
        f"Give {', '.join(kinds[:-1])}, or {kinds[-1]}. The job remembers it."
    )


def _goes_back_over(held: Network, export: Network) -> bool:
    """Whether the export starts before some held rows, and has them all. It may have only part of its first day."""
    times, own = held.to_arrays()["times"], export.to_arrays()["times"]
    inside, beyond = times[(times > own.min()) & (times <= own.max())], times[times > own.max()]
    if not len(inside):
        return False
    covered = held.between(scalar(inside.min()), scalar(beyond.min()) if len(beyond) else None)
    return Network.concat([export, covered], overlapping=True).num_rows == export.num_rows
