"""Models and methods by name, which of them go together, and the number of groups when none is given."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import mmsbjax as mx
from mmsbjax.cli.console import note
from mmsbjax.errors import InputError
from mmsbjax.inference.limits import require_size
from mmsbjax.words import counted

if TYPE_CHECKING:
    from mmsbjax.network import Network

type GroupCount = int | tuple[int, int]  # with two modes, it may be the sources' and the targets'


class ModelName(StrEnum):
    DegreeCorrectedMMSB = "degree-corrected"
    MMSB = "mmsb"
    CEMMB = "cemmb"


class MethodName(StrEnum):
    Gibbs = "gibbs"
    CollapsedGibbs = "collapsed-gibbs"
    SVI = "svi"
    NUTS = "nuts"


@dataclass(frozen=True)
class ModelPlan:
    """A model but for its number of groups. Its checks are the library's, made before that is chosen."""

    name: ModelName
    weighted: bool | None = None
    covariates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.weighted and self.name is ModelName.MMSB:
            raise InputError("--model mmsb has no weights. Leave out --weighted, or use --model degree-corrected.")
        if self.covariates and self.name is not ModelName.DegreeCorrectedMMSB:
            raise InputError(f"--model {self.name} takes no --covariates. Use --model degree-corrected.")

    def build(self, groups: GroupCount) -> Any:
        options: dict[str, Any] = {} if self.name is ModelName.MMSB else {"weighted": self.weighted}
        if self.covariates:
            options["membership_prior"] = mx.priors.Covariates(self.covariates)
        return getattr(mx, self.name.name)(groups, **options)

    def weighs(self, network: Network) -> bool:
        """Whether it models this network's weights."""
        return self.name is not ModelName.MMSB and (network.weighted if self.weighted is None else self.weighted)

    def check_method(self, method: MethodName | None, sweeps: int | None) -> None:
        own = {ModelName.DegreeCorrectedMMSB: [MethodName.Gibbs], ModelName.MMSB: list(MethodName)[:2]}
        allowed = [*own.get(self.name, []), MethodName.SVI, MethodName.NUTS]
        if method not in (None, *allowed):
            raise InputError(f"--method {method} does not fit --model {self.name}. Choose from: {', '.join(allowed)}.")
        if sweeps is not None and (used := method or allowed[0]) not in own[ModelName.MMSB]:
            raise InputError(f"--sweeps is for Gibbs sampling, and this fit uses {used}. Leave it out.")

    def check_network(self, network: Network, groups: GroupCount | None) -> None:
        if network.two_mode and self.name is not ModelName.DegreeCorrectedMMSB:
            raise InputError(
                f"--model {self.name} takes one kind of node, and this network has two modes. "
                "Use --model degree-corrected."
            )
        if isinstance(groups, tuple) and not network.two_mode:
            raise InputError(
                "Two numbers of --groups are for the sources and targets of a two-mode network, and this one has one "
                "mode. Give one number, or --two-mode."
            )
        if self.weighs(network) and network.min_weight is not None and (network.amounts <= 0).any():
            raise InputError(
                "Weights must be above 0 to be modelled, and --min-weight lets others in. Raise it, or leave out "
                "--weighted."
            )
        if self.covariates:
            _check_covariates(self.covariates, network)

    def check_size(self, network: Network, groups: GroupCount | None) -> None:
        require_size(most_of(groups), len(network.nodes), self.name is ModelName.MMSB)

    def announce(self, network: Network, change: str = "Give {}") -> None:
        """Say whether weights are modelled. `change` is how an option that alters this can be given."""
        if self.weighs(network):
            what = "the links' weights" if network.has_weights else "each pair's number of rows as its weight"
            note(f"Modelling {what}. {change.format('--binary')} to model only who links to whom.")
            return
        ignored = "the weights" if network.has_weights else "repeated rows" if network.notes.repeats else None
        flags = "--model degree-corrected --weighted" if self.name is ModelName.MMSB else "--weighted"
        rest = f", and not {ignored}. {change.format(flags)} to model those too" if ignored else ""
        note(f"Modelling only who links to whom{rest}.")

    def count_groups(self, network: Network) -> int:
        count = mx.count_groups(network, weighted=self.weighs(network))
        found, other = (" on each side", " 3,4") if network.two_mode else ("", "")
        note(f"Counted {counted(count, 'group')}{found}. For another number, give --groups{other}.")
        return count


def build_method(method: MethodName | None, sweeps: int | None) -> Any:
    """None stands for the model's own."""
    if sweeps is None:
        return method and getattr(mx, method.name)()
    return getattr(mx, (method or MethodName.Gibbs).name)(sweeps)


def most_of(groups: GroupCount | None) -> int:
    return max(groups) if isinstance(groups, tuple) else groups or 1


def require_links(network: Network) -> None:
    """The library's own check, made before JAX is imported and in the command line's words."""
    if not len(network.pairs):
        raise InputError(f"{network.notes.file} has no links. See what was read with `mmsbjax describe`.")


def snapshots(network: Network, every: str | None) -> Any:
    """With no length, each distinct time is a snapshot, which suits numbered waves and not dates."""
    if every is None and network.dated:
        raise InputError("--model cemmb needs the length of a snapshot. Give --every, as in --every month.")
    return network.snapshots(every)


def _check_covariates(names: tuple[str, ...], network: Network) -> None:
    known = network.attributes.columns
    if not len(known):
        raise InputError("--covariates names attributes of the nodes, and they have none. Give a table with --nodes.")
    if unknown := [name for name in names if name not in known]:
        raise InputError(f'--covariates: there is no attribute "{unknown[0]}". Choose from: {", ".join(known)}.')
    from mmsbjax.models.covariates import design_of

    design_of(network.attributes, names)  # refuses one that is constant, or has too many values
