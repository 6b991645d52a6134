"""What the commands print: results on standard output, notes on standard error."""

import sys
from typing import TYPE_CHECKING, Any

from mmsbjax.words import counted

if TYPE_CHECKING:
    import pandas as pd

    from mmsbjax.posterior import Posterior

SHOWN_CHANGES = 5


def note(text: str) -> None:
    print(text, file=sys.stderr)


def print_csv(table: pd.DataFrame) -> None:
    from mmsbjax.network.tables import write_table

    write_table(table, sys.stdout, index=False)


def print_table(title: str, table: pd.DataFrame, **formats: str) -> None:
    """A table for people to read, if it has any row. `formats` gives columns a format such as ".1%"."""
    if len(table):
        cells = {name: table[name].map(f"{{:{form}}}".format, na_action="ignore") for name, form in formats.items()}
        print(f"\n{title}\n{table.assign(**cells).to_string(index=False, na_rep='')}")


def moment(time: Any) -> str:
    """A time as it can be typed back."""
    return time.isoformat().removesuffix("T00:00:00") if hasattr(time, "isoformat") else str(time)


def print_changes(posterior: Posterior, **test: Any) -> None:
    """The largest of the changes that passed the `test`, or that none did."""
    from mmsbjax.network.tables import with_names
    from mmsbjax.posterior.changes import DEFAULT_FDR, DEFAULT_LOOKBACK, recent_intervals

    if not (recent := recent_intervals(posterior.correction.memory, test.get("lookback", DEFAULT_LOOKBACK))):
        print("\nTo tell who changed groups takes a second interval with links.")
        return
    changes = with_names(posterior.changes(**test), posterior.attributes)
    lately = f"in the last {counted(recent, 'interval')}"
    if not len(changes):
        print(f"\nNo node changed groups beyond chance {lately}.")
        return
    rate = f"{100 * test.get('fdr', DEFAULT_FDR):g}%"
    title = f"{counted(len(changes), 'node')} changed groups {lately}, at a false discovery rate of {rate}"
    shown = changes.head(SHOWN_CHANGES).assign(since=lambda table: table["since"].map(moment))
    title += ". The largest:" * (len(changes) > len(shown))
    print_table(title, shown, distance=".0%", links=".0f", q_value=".3f")
