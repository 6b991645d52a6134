"""The report's tables and figures."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from mmsbjax.inference.run import MemberKind
from mmsbjax.models.covariates import EFFECTS, covariate_names
from mmsbjax.network import Network, attributes, sides
from mmsbjax.network.pairs import Nodes, key_ends
from mmsbjax.plot.results import nodes_of, posterior_of, spaced
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.changes import recent_intervals
from mmsbjax.posterior.dynamic import DynamicPosterior
from mmsbjax.posterior.reliability import SURE, Hold
from mmsbjax.prediction.ranking import doubtful
from mmsbjax.tracking import ParticleFilter
from mmsbjax.tracking.scoring import KEPT_SURPRISES

LISTED, LISTED_CHANGES = 10, 200
BRIDGES, LEAST_BRIDGING = 5, 0.3  # another seed often fails to confirm a weaker one
LISTED_COEFFICIENTS = 30
SCORED_LINKS = 250_000
CLEAR_SHARE = 0.75
SURPRISING = 0.2  # a link that was likelier than this is no surprise


class Placement(NamedTuple):
    linked: int
    sure: int
    clear: float  # the share that have `CLEAR_SHARE` of their membership in one group


class Bridge(NamedTuple):
    node: int
    groups: list[int]  # its two largest
    shares: Float[np.ndarray, "groups"]


class UnexpectedLinks(NamedTuple):
    table: pd.DataFrame
    sampled: int | None = None  # how many links were scored, if not all


class Modelled(NamedTuple):
    """`has_weights` is whether the data had a weight column, or None if the network was not given."""

    has_weights: bool | None
    sides: list[int] | None  # the numbers of sources and targets
    covariates: list[str]


def modelled(posterior: Posterior, network: Network | None) -> Modelled:
    return Modelled(
        network.has_weights if network is not None and network.num_rows else None,
        None if posterior.observed.sides is None else np.bincount(posterior.observed.sides).tolist(),
        [name for name in posterior.attributes.columns if name in covariate_names(posterior.covariates)],
    )


def associations(posterior: Posterior) -> pd.DataFrame | None:
    """Strongest first. None if there is no attribute to test."""
    if set(attributes.traits(posterior.attributes).columns) <= covariate_names(posterior.covariates):
        return None
    return posterior.associations().sort_values("strength", ascending=False, kind="stable")


def has_coefficients(posterior: Posterior) -> bool:
    """Merged groups have none."""
    return posterior.covariates is not None and EFFECTS in posterior.pool.sites


def coefficients(posterior: Posterior) -> pd.DataFrame | None:
    """Those whose interval leaves out 0, or that have none, largest first, with each group's `position`."""
    if not has_coefficients(posterior):
        return None
    table = posterior.coefficients.reset_index()
    table = table[~((table["lower"] <= 0) & (table["upper"] >= 0))].sort_values("mean", ascending=False, kind="stable")
    return table.assign(position=posterior.groups.get_indexer(table["group"]))


def placement(table: pd.DataFrame) -> Placement:
    """`table` is `describe_nodes()`."""
    linked = table[table["links"] > 0]
    return Placement(len(linked), int((linked["confidence"] >= SURE).sum()), (linked["share"] >= CLEAR_SHARE).mean())


def bridges(posterior: Posterior, table: pd.DataFrame) -> list[Bridge]:
    """The strongest first. Where the groups do not hold, or there is no telling, there are none."""
    if posterior.reliability.hold not in (Hold.FIRM, Hold.PARTIAL):
        return []
    scores = table["bridging"].to_numpy()
    nodes = np.argsort(-scores, kind="stable")[: min(BRIDGES, (scores >= LEAST_BRIDGING).sum())]
    shares = posterior.pool.memberships[nodes]
    return [Bridge(node, np.argsort(-own)[:2].tolist(), own) for node, own in zip(nodes.tolist(), shares, strict=True)]


def changes(posterior: Posterior, lookback: int, fdr: float) -> pd.DataFrame | None:
    """The changes that passed the test, with nodes and groups by position. None if there is nothing to compare."""
    if not recent_intervals(posterior.correction.memory, lookback) or len(posterior.groups) < 2 + posterior.two_mode:
        return None
    table = posterior.changes(lookback=lookback, fdr=fdr)
    groups = {end: posterior.groups.get_indexer(table[end]) for end in ("from", "to")}
    return table.assign(at=node_positions(table, posterior), **groups)


def is_guesswork(posterior: Posterior) -> bool:
    """Then which links are the likeliest, or the least likely, is chance."""
    return posterior.correction.skill is not None and posterior.correction.skill.is_guesswork


def surprises(result: Any) -> UnexpectedLinks | None:
    """The least probable of the links or, over time, of the latest ones. A filter's bare posterior has none."""
    if isinstance(result, ParticleFilter):
        table = result.surprises(KEPT_SURPRISES)
        return UnexpectedLinks(_least_likely(table[~table["new_node"]], result.posterior))
    posterior = posterior_of(result)
    if posterior.pool.run.kind is MemberKind.PARTICLE:
        return None
    if isinstance(posterior, DynamicPosterior):
        if not posterior.timeline.frames[-1].links.any():
            return None
        posterior = posterior.at(posterior.times[-1])
    links = posterior.observed.links
    source, target = key_ends(links[spaced(len(links), SCORED_LINKS)])
    table = sides.pair_labels(posterior.nodes, source, target)
    odd = table.iloc[doubtful(posterior.predict(table, pair_effects=False))]
    least = _least_likely(odd.assign(probability=posterior.predict(odd)), posterior)
    return UnexpectedLinks(least, len(table) if len(table) < len(links) else None)


def likely(posterior: Posterior) -> pd.DataFrame:
    return with_ends(posterior.explain(posterior.top_links(LISTED, new_only=True)[["source", "target"]]), posterior)


def node_positions(table: pd.DataFrame, posterior: Posterior) -> Nodes:
    return sides.find(posterior.nodes, nodes_of(table))


def with_ends(links: pd.DataFrame, posterior: Posterior) -> pd.DataFrame:
    """With the positions `source_at` and `target_at`."""
    ends = {f"{end}_at": sides.locate(posterior.nodes, links[end], side) for side, end in enumerate(sides.SIDES)}
    return links.assign(**ends)


def _least_likely(links: pd.DataFrame, posterior: Posterior) -> pd.DataFrame:
    return with_ends(links[links["probability"] <= SURPRISING].nsmallest(LISTED, "probability"), posterior)
