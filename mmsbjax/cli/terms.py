"""The options that a tracking job was started with. Every later run inherits them, and may change only a few."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from mmsbjax.cli.models import GroupCount, ModelName, ModelPlan
from mmsbjax.errors import InputError
from mmsbjax.field_keys import FieldKeys
from mmsbjax.network import Network, intervals

ORDERS = ("day-first", "month-first")
ABOUT_EXPORTS, ABOUT_CHANGES = ("exports", "since"), ("lookback", "fdr")
ABOUT_READING = ("time_unit", "date_format", "split")
ABOUT_FILTER = ("groups", "model", "particles", "sweeps")  # open until the first interval
SWITCHES = {  # when off, and when on
    "directed": ("--undirected", "--directed"),
    "two_mode": ("--one-mode", "--two-mode"),
    "weighted": ("--binary", "--weighted"),
}
TERMS_KEYS = FieldKeys(
    every="every",
    model="model",
    groups="groups",
    seed="seed",
    particles="particles",
    half_life="half_life",
    weighted="weighted",
    directed="directed",
    two_mode="two_mode",
    min_weight="min_weight",
    time_unit="time_unit",
    date_format="date_format",
    split="split",
    exports="exports",
    since="since",
    sweeps="sweeps",
    lookback="lookback",
    fdr="fdr",
)


@dataclass(frozen=True)
class Terms:
    """Each is the option of that name. `groups` is None until it has been given or chosen."""

    every: str
    model: str
    groups: GroupCount | None
    seed: int
    particles: int
    half_life: float
    weighted: bool
    directed: bool
    two_mode: bool
    min_weight: float | None
    time_unit: str | None
    date_format: str | None
    split: str | None
    exports: str | None
    since: str | None
    sweeps: int | None
    lookback: int | None
    fdr: float | None

    @property
    def change_test(self) -> dict[str, Any]:
        """The arguments of `changes` that were given."""
        return {name: getattr(self, name) for name in ABOUT_CHANGES if getattr(self, name) is not None}

    @classmethod
    def from_record(cls, saved: dict[str, Any]) -> Self:
        groups: Any = tuple(saved["groups"]) if isinstance(saved["groups"], list) else saved["groups"]
        return cls(**TERMS_KEYS.deserialize(saved | {"groups": groups}))

    def plan(self, held: Network) -> ModelPlan:
        """The job's model, which is told about weights only where its default would differ."""
        return ModelPlan(ModelName(self.model), None if self.weighted == held.weighted else self.weighted)

    def agree(self, given: dict[str, Any], held: Network, started: bool) -> Self:
        """The terms, with the given options that may change. Any other that differs from its term is refused."""
        free = ABOUT_EXPORTS + ABOUT_CHANGES + (() if started else ABOUT_FILTER)
        terms = replace(self, **{name: given[name] for name in free if name in given})
        if terms.model == ModelName.MMSB:
            terms = replace(terms, weighted=False)
        for name in (field.name for field in fields(self)):
            ours, theirs = getattr(terms, name), given.get(name)
            if theirs is None or theirs == ours:
                continue
            if name == "every":
                kind = held.dated, held.notes.time_unit
                if intervals.parse_length(theirs, *kind) == intervals.parse_length(ours, *kind):
                    continue
            if ours is None and name in ABOUT_READING:  # a later export may need what the first did not
                continue
            raise _conflict(f"was started with {_flag(name, ours)}, not {_flag(name, theirs)}", "Leave that option out")
        terms.plan(held).check_network(held, terms.groups)
        return terms

    def reading(self, held: Network) -> dict[str, Any]:
        """The reader's defaults for a later export. One night's dates seldom prove their order, so that is kept."""
        order = held.notes.time_unit if held.notes.time_unit in ORDERS else None
        kept = {"directed": self.directed, "min_weight": self.min_weight, "time_unit": self.time_unit}
        return kept | {"date_format": self.date_format or order, "split": self.split, "two_mode": self.two_mode}


def check_export(export: Network, held: Network) -> None:
    """Refuse an export that was not read as the first was. Its columns may have new names, but not new roles."""
    first, notes = held.notes, export.notes
    roles = dict(notes.columns)
    for role, column in first.columns:
        if roles.get(role) != column and column in (*notes.ignored_columns, *roles.values()):
            cure = "Keep it beside the date" if role == "clock" else f'Give --{role} "{column}"'
            raise _conflict(f'takes its {role} from the column "{column}"', cure)
    if not export.num_rows:
        return
    if held.dated != export.dated:
        kinds = "plain numbers", "dates"
        raise _conflict(f"has {kinds[held.dated]} for times, and this export has {kinds[export.dated]}", "Fix that")
    if ("weight" in roles) != (weighted := "weight" in dict(first.columns)):
        cure = "Name their column with --weight" if weighted else "Give --weight none"
        raise _conflict(f"was started with{'out' * (not weighted)} weights", cure)
    if {first.time_unit, notes.time_unit} == set(ORDERS):
        raise _conflict(f"has {first.time_unit} dates, not {notes.time_unit}", "Leave out --date-format")


def _conflict(fact: str, cure: str) -> InputError:
    return InputError(f"The job saved in this folder {fact}. {cure}, or start a new job in another --out.")


def _flag(name: str, value: Any) -> str:
    if name in SWITCHES:
        return SWITCHES[name][value]
    if isinstance(value, tuple):
        value = ",".join(map(str, value))
    flag = f"--{name.replace('_', '-')}"
    return f"no {flag}" if value is None else f"{flag} {value:g}" if isinstance(value, float) else f"{flag} {value}"
