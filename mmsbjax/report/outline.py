"""The groups as the report shows them: no more than have colours of their own, each of which opens into the fit's."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from mmsbjax.network import sides
from mmsbjax.network.pairs import count_links
from mmsbjax.plot.style import PALETTE
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.descriptions import rosters

LEADING_MEMBERS = 4


class Group(NamedTuple):
    label: str
    colour: str
    side: str | None
    members: Int[np.ndarray, "members"]  # the nodes whose main group it is, or is in
    leading: Int[np.ndarray, "few"]
    stability: float
    typical: list[str]
    partner: int  # the position of the group that it is likeliest to link with

    @property
    def title(self) -> str:
        """A number or a letter would not say what it is."""
        return f"group {self.label}" if self.label.isdigit() or len(self.label) == 1 else self.label


@dataclass(frozen=True)
class Outline:
    coarse: Posterior
    top: list[Group]
    fitted: list[Group]
    parents: Int[np.ndarray, "fitted"]

    @classmethod
    def of(cls, posterior: Posterior) -> Self:
        count = len(posterior.groups)
        if count <= len(PALETTE):
            groups = _groups(posterior, PALETTE)
            return cls(posterior, groups, groups, np.arange(count))
        coarse, parents = posterior.coarsen(len(PALETTE)), np.empty(count, int)
        parents[slice(None) if posterior.pool.shown_as is None else posterior.pool.shown_as] = coarse.pool.shown_as
        coarse = coarse.rename_groups(list(ascii_uppercase[: len(PALETTE)]))
        fitted, top = _groups(posterior, [PALETTE[parent] for parent in parents]), _groups(coarse, PALETTE)
        # A mixed node's largest sum may lie elsewhere. It stays with its main group, where the reader will find it.
        for position, group in enumerate(top):
            members = np.concatenate([fitted[part].members for part in np.flatnonzero(parents == position)])
            top[position] = group._replace(
                members=members, leading=group.members[np.isin(group.members, members)][:LEADING_MEMBERS]
            )
        return cls(coarse, top, fitted, parents)

    @property
    def is_merged(self) -> bool:
        return len(self.top) < len(self.fitted)

    def parts(self, position: int) -> list[int]:
        """The fit's groups within a top one, largest first."""
        return sorted(np.flatnonzero(self.parents == position).tolist(), key=lambda at: -len(self.fitted[at].members))


def _groups(posterior: Posterior, colours: list[str]) -> list[Group]:
    pool, table = posterior.pool, posterior.describe_groups()
    members = rosters(pool, posterior.reliability, count_links(posterior.observed.links, len(posterior.nodes)))
    groups = []
    for at, (label, row) in enumerate(table.iterrows()):
        partner = (pool.blocks[:, at] if row.get("side") == sides.SIDES[1] else pool.blocks[at]).argmax()
        facts = row["stability"], row.get("typical", []), int(partner)
        groups.append(
            Group(str(label), colours[at], row.get("side"), members[at], members[at][:LEADING_MEMBERS], *facts)
        )
    return groups
