"""The arguments and options that several commands share."""

import inspect
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import mmsbjax as mx
from mmsbjax.cli.console import note
from mmsbjax.cli.models import GroupCount, MethodName, ModelName
from mmsbjax.cli.nodes import NODE_OPTIONS, NodeFiles, listed
from mmsbjax.errors import InputError

if TYPE_CHECKING:
    from mmsbjax.network import Network

MOST_GROUPS, MOST_SWEEPS, MOST_SEED = 1000, 1_000_000, 2**32 - 1

Edges = Annotated[
    str, Argument(metavar="EDGES", help="An edge list, workbook, matrix or graph file; - for standard input.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.")]
Groups = Annotated[
    str | None,
    Option(metavar="K", help="The number of groups or, as in 3,4, one for each of two modes. By default it is chosen."),
]
Weighted = Annotated[
    bool | None,
    Option(
        "--weighted/--binary",
        help="Model the weights, or with none each pair's rows; or ignore them. By default weighted if there is a "
        "weight column and no --min-weight.",
    ),
]
Covariates = Annotated[str | None, Option(metavar="A,B", help="Attributes that the memberships depend on.")]
Model = Annotated[ModelName, Option(case_sensitive=False, help="The model.")]
Method = Annotated[MethodName | None, Option(case_sensitive=False, help="By default the model's own.")]
Sweeps = Annotated[
    int | None,
    Option(
        min=1, max=MOST_SWEEPS, metavar="N", help="For each Gibbs chain. By default 40 to 240, by the network's size."
    ),
]
Seed = Annotated[int, Option(min=0, max=MOST_SEED, metavar="N", help="The same seed gives the same result.")]


def parse_groups(typed: str | None) -> GroupCount | None:
    if typed is None:
        return None
    counts = list(map(int, typed.split(","))) if re.fullmatch(r" *\d{1,9} *(, *\d{1,9} *)?", typed) else [0]
    if not all(1 <= count <= MOST_GROUPS for count in counts):
        raise InputError(
            f'--groups takes a number from 1 to {MOST_GROUPS:,} or, for two modes, two such as 3,4, not "{typed}".'
        )
    return counts[0] if len(counts) == 1 else (counts[0], counts[1])


def parse_covariates(typed: str | None) -> tuple[str, ...]:
    return () if typed is None else listed(typed, "--covariates")


def text(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help)]


READER = {
    "source": text("COLUMN", "The senders' column, by name or by position from 0."),
    "target": text("COLUMN", "The receivers' column."),
    "time": text("COLUMN", "The column of times, or none."),
    "weight": text("COLUMN", "The column of weights, or none."),
    "min_weight": Annotated[
        float | None, Option(metavar="W", help="The least total weight, or the fewest rows, that makes a link.")
    ],
    "directed": Annotated[
        bool | None, Option("--directed/--undirected", help="By default what the file declares, else directed.")
    ],
    "two_mode": Annotated[
        bool | None,
        Option("--two-mode/--one-mode", help="Whether sources and targets are different things, as users and films."),
    ],
    "split": text("CHAR", "What separates several nodes in one cell, or none."),
    "time_unit": text("UNIT", "What numeric times count: s, ms, us, ns, minute, hour, day, week, excel or ordinal."),
    "date_format": text("FORMAT", "day-first, month-first, or a pattern such as %d/%m/%Y."),
    "header": Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")],
    "separator": text("CHAR", "One character, tab or space."),
    "decimal": text("MARK", "The decimal mark: . or ,"),
    "encoding": text("NAME", "For text that is not Unicode or Windows-1252."),
    "sheet": text("SHEET", "A workbook's sheet, by name or by position from 0."),
}


@dataclass(frozen=True)
class EdgeFile:
    """EDGES, with the reader's options and the tables of nodes that were given."""

    path: str
    options: dict[str, Any]
    nodes: NodeFiles | None = None

    @property
    def written(self) -> int:
        """When it was written, in nanoseconds. What is piped in is written now."""
        file = Path(self.path).expanduser()
        return file.stat().st_mtime_ns if file.is_file() else time.time_ns()

    def read_quietly(self, **defaults: Any) -> Network:
        network = mx.read_network(path_or_input(self.path), **defaults | self.options)
        return network if self.nodes is None else self.nodes.attach(network)

    def read(self, **defaults: Any) -> Network:
        """Read it for a model, and say on standard error what was inferred, merged, dropped and left unmatched."""
        network = self.read_quietly(**defaults)
        note(network.summary())
        return network


def path_or_input(path: str) -> Any:
    return sys.stdin.buffer if path == "-" else path


def reads_edges(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer EDGES and the reader's options in place of a command's first parameter, an `EdgeFile`."""

    @wraps(command)
    def with_file(edges: str, **options: Any) -> None:
        reader = {name: value for name in READER if (value := options.pop(name)) is not None}
        tables = {name: value for name in NODE_OPTIONS if (value := options.pop(name))}
        command(EdgeFile(edges, reader, NodeFiles.of(tables, reader.get("encoding"))), **options)

    first, *own = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(name, first.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in (NODE_OPTIONS | READER).items()
    ]
    parameters = [first.replace(annotation=Edges), *own, *shared]
    vars(with_file)["__signature__"] = inspect.Signature(parameters)
    with_file.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_file
