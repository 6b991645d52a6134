"""What a result holds, on which its groups and its predictions both rest."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Int

from mmsbjax.errors import InputError
from mmsbjax.inference.pooling import Pool
from mmsbjax.models.weights import mean_burst
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Nodes, count_links
from mmsbjax.posterior import lookup
from mmsbjax.posterior.reliability import Reliability
from mmsbjax.posterior.timeline import Timeline
from mmsbjax.prediction.predictor import Correction


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    nodes: pd.Index
    model: str
    pool: Pool
    observed: Observed
    correction: Correction
    timeline: Timeline | None = None
    group_names: list[Any] | None = None
    _: KW_ONLY
    attributes: pd.DataFrame  # indexed by `nodes`
    weight_unit: float | None = None  # what a count of the model's is worth, if it has weights
    covariates: pd.DataFrame | None = None  # the rows of its effects

    @property
    def groups(self) -> pd.Index:
        """The groups' labels: 0 to K - 1, unless they have been renamed."""
        return pd.Index(self.group_names or range(len(self.pool.blocks)), name="group")

    @property
    def two_mode(self) -> bool:
        return self.observed.sides is not None

    @property
    def weighted(self) -> bool:
        """Whether the links' weights were modelled."""
        return self.weight_unit is not None

    @cached_property
    def reliability(self) -> Reliability:
        """What independent runs agree on. `describe_nodes`, `describe_groups` and `diagnostics` present it."""
        return Reliability.by_side(self.pool.memberships, self.pool.views, self._links > 0, self.pool.split)

    def locate(self, nodes: Any, side: Literal["source", "target"] | None = None) -> Nodes:
        """The positions of labels in `nodes`, or an error that names one that is unknown.

        With two modes, give the `side` to look on, or (side, label) pairs.
        """
        return lookup.locate(self.nodes, nodes, side)

    @cached_property
    def _links(self) -> Int[np.ndarray, "nodes"]:
        return count_links(self.observed.links, len(self.nodes))

    @property
    def _weight_per_event(self) -> float:
        """Or for each link, if all the weights were equal: there is then no burstiness."""
        if self.weight_unit is None:
            raise InputError(
                "This fit has no weights. They are modelled if the network has a weight column and no min_weight, or "
                "with weighted=True (--weighted)."
            )
        if "burstiness" not in self.pool.sites:
            return self.weight_unit
        return (
            self.weight_unit * self.pool.weights @ mean_burst(self.pool.sites["burstiness"].astype(float)).mean(axis=1)
        )
