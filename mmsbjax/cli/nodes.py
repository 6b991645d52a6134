"""`--nodes` and its kin: the tables of node attributes, and how to read them."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

from typer import Option

from mmsbjax.errors import InputError

if TYPE_CHECKING:
    from mmsbjax.network import Network

READING = ("node", "sheet", "separator", "encoding", "decimal", "date-format")
_IN_MESSAGES = re.compile(rf"\w+=\S* \(--({'|'.join(READING)})(?: (\S+))?\)")  # as `faults.option` spells them
_BY_SIDE = '{"source": users, "target": films}'

NODE_OPTIONS = {
    "nodes": Annotated[str | None, Option(metavar="FILE", help="A table of attributes, with a row for each node.")],
    "source_nodes": Annotated[str | None, Option(metavar="FILE", help="With two modes, one for the sources alone.")],
    "target_nodes": Annotated[str | None, Option(metavar="FILE", help="With two modes, one for the targets alone.")],
    "categories": Annotated[str | None, Option(metavar="A,B", help="Attributes to read as categories.")],
    "numbers": Annotated[str | None, Option(metavar="A,B", help="Attributes to read as numbers, and not as codes.")],
    "nodes_option": Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help=f"How that table is written: {', '.join(READING)}.")
    ],
}


@dataclass(frozen=True)
class NodeFiles:
    """One table for all the nodes, or one by side, and the options of `read_attributes`."""

    paths: str | dict[str, str]
    options: dict[str, Any]

    @classmethod
    def of(cls, given: dict[str, Any], encoding: str | None) -> Self | None:
        """From those of `NODE_OPTIONS` that were given, and the encoding of EDGES."""
        by_side = {side: given[name] for side in ("source", "target") if (name := f"{side}_nodes") in given}
        if by_side and "nodes" in given:
            raise InputError("Give --nodes for all the nodes, or --source-nodes and --target-nodes, but not both.")
        if not by_side and "nodes" not in given:
            if given:
                raise InputError(f"--{next(iter(given)).replace('_', '-')} goes with --nodes. Name that file too.")
            return None
        options = {name: listed(given[name], f"--{name}") for name in ("categories", "numbers") if name in given}
        reading = dict(map(_setting, given.get("nodes_option", [])))
        return cls(by_side or given["nodes"], {"encoding": encoding} | options | reading)

    def attach(self, network: Network) -> Network:
        from mmsbjax.readers import read_attributes

        if isinstance(self.paths, dict) and not network.two_mode:
            raise InputError(
                f"--{next(iter(self.paths))}-nodes is for a two-mode network, and this one has one mode. "
                "Give --nodes, or --two-mode."
            )
        try:
            return read_attributes(self.paths, network, **self.options)
        except InputError as error:
            raise InputError(_reworded(str(error))) from None

    def __str__(self) -> str:
        return self.paths if isinstance(self.paths, str) else " and ".join(self.paths.values())


def listed(typed: str, flag: str) -> tuple[str, ...]:
    """The names of attributes, typed with commas between them."""
    names = tuple(name.strip() for name in typed.split(","))
    if not all(names):
        raise InputError(f'{flag} takes names with commas between them, as in {flag} office,age, not "{typed}".')
    return names


def _setting(typed: str) -> tuple[str, str]:
    name, _, value = typed.partition("=")
    if name not in READING or not value:
        raise InputError(f'--nodes-option takes NAME=VALUE, where NAME is one of {", ".join(READING)}, not "{typed}".')
    return name.replace("-", "_"), value


def _reworded(message: str) -> str:
    """The reader's cures name options that, on the command line, are about EDGES."""
    message = _IN_MESSAGES.sub(lambda found: f"--nodes-option {found[1]}={found[2] or '...'}", message)
    return message.replace(_BY_SIDE, "--source-nodes and --target-nodes")
