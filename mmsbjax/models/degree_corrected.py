"""The degree-corrected mixed-membership blockmodel."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from jaxtyping import Float

from mmsbjax.errors import InputError, require_positive
from mmsbjax.models import conjugate, covariates
from mmsbjax.models.base import InitialValues, Model, sample_blocks
from mmsbjax.models.conjugate import UNUSED
from mmsbjax.models.covariates import EFFECTS
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import observe_links
from mmsbjax.models.links import LinkData
from mmsbjax.models.priors import Covariates
from mmsbjax.models.shape import Groups, Shape, require_sided_groups
from mmsbjax.models.simulation import node_labels, simulate
from mmsbjax.models.weights import Weights, require_choice
from mmsbjax.network import Network
from mmsbjax.numerics.arrays import TINY
from mmsbjax.numerics.random import to_simplex

EVENNESS_SCALE = 1.0  # of the log-normal prior on the shape of the activities' Gamma distribution


class DegreeCorrectedMMSB(Model):
    """Mixed memberships, and a sending and a receiving activity for each node. Its cost grows with links, not pairs.

    Args:
        groups: The number of groups, K. For a two-mode network, one for both sides, or (sources', targets').
        membership_prior: A distribution on the simplex, a number for a symmetric Dirichlet, or `priors.Covariates`.
            By default `min(0.2, 1.5 / K)`.
        block_prior: A positive distribution, single or K by K, for the blocks' events relative to each other.
            By default a Gamma with shape `1.5 / K` and mean `1 / K**2`.
        weighted: By default, weights are modelled if the network has a weight column and no `min_weight`. `True`
            models them in any case, and counts a pair's rows where there is no such column. `False` ignores them.

    The sites are `memberships`, `blocks`, `evenness`, `sending` and, if directed, `receiving`. With a `block_prior`
    there is also `volume`, which scales all the blocks, so that a tight prior does not fix their total. Weights add
    `burstiness`, and covariates add `shapes`, `factors` and `slopes`.
    """

    static = ("groups", "weighted", "covariates")
    weighted: bool | None
    covariates: tuple[Any, ...]  # the attributes that the memberships depend on
    volume_rate: Any  # of the volume's exponential prior, or None if the volume is 1

    def __init__(
        self, groups: Groups, membership_prior: Any = None, block_prior: Any = None, *, weighted: bool | None = None
    ) -> None:
        self.groups, self.weighted = require_sided_groups(groups), require_choice(weighted)
        shape = Shape.of(self.groups, True)[:2]
        self.covariates = membership_prior.attributes if isinstance(membership_prior, Covariates) else ()
        usual = membership_prior is None or self.covariates
        priors = [min(0.2, 1.5 / count) if usual else membership_prior for count in shape]
        self.memberships = conjugate.sided_membership_prior(priors, shape)
        if block_prior is None:
            concentration = np.full(shape, 1.5 / math.sqrt(math.prod(shape)), np.float32)
            self.blocks = conjugate.RatePrior(concentration, concentration * math.prod(shape))
            self.volume_rate = None  # that prior leaves the total to the data already
        else:
            self.blocks = conjugate.rate_prior(block_prior, shape)
            self.volume_rate = (self.blocks.concentration / self.blocks.rate).sum()

    def __call__(self, data: LinkData) -> None:
        shape = Shape.of(self.groups, data.two_mode)
        blocks = sample_blocks(self.blocks.distribution(), shape[:2])
        if self.volume_rate is not None:
            blocks = blocks * numpyro.sample("volume", dist.Exponential(self.volume_rate, validate_args=False))
        ends = ("sending", "receiving") if data.directed else ("sending",)
        evenness = numpyro.sample("evenness", dist.LogNormal(0.0, EVENNESS_SCALE).expand([len(ends)]).to_event(1))
        usual = self.memberships.by_node(data.sides)
        # The rest of a Dirichlet, scaled to sum to 1, is a Dirichlet, so unused columns may have any concentration.
        prior = self.memberships._replace(concentration=jnp.where(usual > UNUSED, self._by_attributes(usual, data), 1))
        with numpyro.plate("nodes", data.num_nodes):
            memberships = numpyro.sample("memberships", prior.distribution())
            activities = [numpyro.sample(end, dist.Gamma(evenness[i], evenness[i])) for i, end in enumerate(ends)]
        if shape.sending != shape.receiving:
            memberships = to_simplex(memberships * (usual > UNUSED))
        factors = compute_link_factors(memberships, jnp.stack(activities, axis=1), blocks, data)
        observe_links(factors, data, self.weighted)

    def __repr__(self) -> str:
        prior = f", membership_prior={Covariates(self.covariates)!r}" if self.covariates else ""
        weighted = "" if self.weighted is None else f", weighted={self.weighted}"
        return f"{type(self).__name__}(groups={self.groups}{prior}{weighted})"

    def get_initial_values(self, start: InitialValues, share: float) -> dict[str, np.ndarray]:
        """The sites' values at `start`, with `share` of each membership on the node's cluster."""
        data, activities = start.data, start.activities()[:, : 1 + start.data.directed]
        total = np.float32(1 if self.volume_rate is None else self.volume_rate)
        memberships = start.memberships(share)
        spread = activities.var(axis=0, where=data.endpoint_mask if data.two_mode else True)
        values = {
            "memberships": np.where(memberships > 0, memberships, 1),
            "blocks": total * start.block_shares().astype(np.float32),
            "volume": np.asarray(1 / total),
            "evenness": np.clip(1 / (spread + 1e-3), 0.5, 5).astype(np.float32),
            "sending": activities[:, 0],
            "receiving": activities[:, -1],
        }
        if data.weights is not None:
            values["burstiness"] = data.weights.start(events := start.block_links.sum())
            values["blocks" if self.volume_rate is None else "volume"] *= np.float32(events / data.exposure)
        if data.design is not None:
            values |= covariates.start_values(data.design, memberships)
        return values

    def _by_attributes(self, concentration: Float[Array, "*nodes groups"], data: LinkData) -> Array:
        if not self.covariates:
            return concentration
        if data.design is None:
            raise InputError("A model with Covariates cannot be part of another. Give it to mx.fit as it is.")
        shape = Shape.of(self.groups, data.two_mode)
        effects = covariates.sample_effects(data.design, shape.width)
        numpyro.deterministic(EFFECTS, shape.unfolded(effects.rows()))
        return covariates.raised(concentration, effects.on(*data.design[:2]))

    def simulate(
        self, nodes: Any, *, seed: int = 0, directed: bool = True, links: float | None = None, **pinned: Any
    ) -> tuple[Network, dict[str, np.ndarray]]:
        """Draw a network among `nodes`, a number or labels. Any site can be pinned by keyword.

        For two modes, give those by side, as in `{"source": 300, "target": 200}`. For `Covariates`, give a DataFrame of
        attributes indexed by node. With `weighted=True` the links have counts for weights.

        `links` is the exposure, by default ten for each node: the network has about `links * blocks.sum()` events.
        The truth holds each site, and `membership_shares` and `block_probabilities`, which a posterior estimates.
        """
        table = nodes if isinstance(nodes, pd.DataFrame) else None
        labels = node_labels(nodes if table is None else table.index)
        known = Network.from_positions(labels, [])
        known = known if table is None else known.with_attributes(table.rename_axis(index=known.nodes.names))
        network, truth = simulate(
            self,
            labels,
            seed,
            ({} if self.volume_rate is None else {"volume": 1}) | pinned,
            directed=directed or known.two_mode,
            exposure=np.float32(10 * len(labels) if links is None else require_positive(links, "links")),
            weights=Weights.of(np.empty(0)) if self.weighted else None,
            design=covariates.design_of(known.attributes, self.covariates)[0] if self.covariates else None,
        )
        return network if table is None else network.with_attributes(known.attributes), truth


def compute_normalizers(
    memberships: Float[Array, "nodes groups"], activities: Float[Array, "nodes endpoints"], data: LinkData
) -> list[Float[Array, "groups"]]:
    """For each endpoint, the activity in each group."""
    sums = [(memberships * activity).sum(axis=0) for activity in _mask_activities(activities, data)]
    return data.sum_over_shards(sums)


def _mask_activities(activities: Float[Array, "nodes endpoints"], data: LinkData) -> list[Float[Array, "nodes 1"]]:
    return jnp.split(activities * data.endpoint_mask, activities.shape[1], axis=1)


def compute_link_factors(
    memberships: Float[Array, "nodes groups"],
    activities: Float[Array, "nodes endpoints"],
    blocks: Float[Array, "groups groups"],
    data: LinkData,
    normalizers: list[Float[Array, "groups"]] | None = None,
) -> Factors:
    """U and V have columns that sum to 1, so the rates of all pairs sum to `exposure * blocks.sum()`."""
    normalizers = normalizers or compute_normalizers(memberships, activities, data)
    endpoints = [
        memberships[:, :width] * activity * (1 / jnp.maximum(normalizer[:width], TINY))
        for activity, normalizer, width in zip(
            _mask_activities(activities, data), normalizers, blocks.shape, strict=False
        )
    ]
    blocks = data.exposure * (blocks if data.directed else blocks + blocks.T)
    return Factors.with_activities(endpoints[0], blocks, endpoints[-1], data.two_mode)
