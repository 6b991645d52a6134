"""Errors about one row, which a reader can restate with the file's name and line."""

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError


class RowError(InputError):
    """A fault in the row at position `row` of a table."""

    def __init__(self, row: int | np.integer, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = int(row), problem

    def __str__(self) -> str:
        return f"Row {self.row} (counting from 0): {self.problem}"


def refuse_rows(faulty: np.ndarray, problem: str) -> None:
    """Raise `problem` at the first faulty row, if there is one."""
    if faulty.any():
        raise RowError(int(np.argmax(faulty)), problem)


def refuse_cells(faulty: np.ndarray, column: pd.Series, problem: str) -> None:
    """The same, with the cell quoted before `problem`."""
    if faulty.any():
        row = int(np.argmax(faulty))
        raise RowError(row, f'"{column.iloc[row]!s:.60}" {problem}')


def ask_modes(what: str) -> InputError:
    """`what` names the two ends of the links, whose labels do not show whether they are of one kind."""
    return InputError(
        f"{what} could be one kind of node, or two kinds with labels of their own, as users and films are. "
        "Give two_mode=True (--two-mode) if sources and targets are different things, else two_mode=False (--one-mode)."
    )


def option(name: str, value: str = "...") -> str:
    """An option as Python and the command line spell it."""
    flag = "--" + name.replace("_", "-")
    return f"{name}= ({flag})" if value == "..." else f'{name}="{value}" ({flag} {value})'
