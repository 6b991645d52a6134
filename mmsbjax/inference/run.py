"""What kind of run gave a result, and how it went."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np


class MemberKind(Enum):
    CHAIN = "chain"  # a Markov chain
    START = "start"  # a variational fit
    PARTICLE = "particle"


@dataclass(frozen=True)
class Run:
    method: str  # for people to read
    kind: MemberKind
    unit: str  # the method's setting for a longer run, such as "sweeps"
    length: int  # in that unit
    steps_per_draw: int = 1  # of the `statistics`, between kept draws
    levelled_off: bool | None = None  # whether the ELBO did, where there is one
    ess: float | None = None  # of a filter's last interval
    statistics: dict[str, np.ndarray] = field(default_factory=dict)  # each (members, steps)
    learned: dict[str, Any] = field(default_factory=dict)  # hyperparameters, as plain numbers

    @property
    def divergences(self) -> int | None:
        return int(self.statistics["diverging"].sum()) if "diverging" in self.statistics else None

    @property
    def stopped(self) -> str | None:
        """Why an optimisation ended, in words."""
        if self.levelled_off is None:
            return None
        if self.levelled_off:
            return "the ELBO levelled off"
        return "the step limit was reached while the ELBO was still rising; more steps may help"

    def info(self) -> dict[str, Any]:
        facts = {"method": self.method, self.unit: self.length, "stopped": self.stopped, "ess": self.ess}
        facts["steps_per_draw"] = self.steps_per_draw if self.kind is MemberKind.CHAIN else None
        if "elbo" in self.statistics:
            facts["steps"] = self.statistics["elbo"].shape[1]
        facts["divergences"] = self.divergences
        return {name: fact for name, fact in facts.items() if fact is not None} | self.learned
