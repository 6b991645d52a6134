"""The Bernoulli mixed-membership blockmodel of Airoldi et al. (2008), as Kobayashi and Eguchi (2014) state it."""

from numbers import Real
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jaxtyping import Float

from mmsbjax.errors import InputError, require_groups
from mmsbjax.models import conjugate
from mmsbjax.models.base import ONE_MODE, InitialValues, Model, sample_blocks
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import log_likelihood, observe_factors, observed_pairs
from mmsbjax.models.links import LinkData
from mmsbjax.models.simulation import node_labels, simulate
from mmsbjax.network import Network, sides

DEFAULT_PSI = (0.2, 1.0)  # linked, absent


class MMSB(Model):
    """Each pair draws a role for each end, and links with probability `(1 - sparsity) * blocks[role, role]`.

    Args:
        groups: The number of groups, K.
        membership_prior: A distribution on the simplex, or a number for a symmetric Dirichlet (the paper's alpha).
            By default 0.1.
        block_prior: A distribution of probabilities, single or K by K. By default `Beta(0.2, 1)`. With
            `"estimate"`, a Beta whose parameters (the paper's psi) follow Minka's fixed point during sampling.
        sparsity: The paper's rho: a number in [0, 1), or `"paper"` for one minus the density (its Eq. 4).

    The sites are `memberships` and `blocks`. An undirected network uses the upper triangle of `blocks`.
    """

    static = ("groups", "sparsity", "estimates_psi")
    weighted = False

    def __init__(
        self,
        groups: int,
        membership_prior: Any = None,
        block_prior: Any = None,
        sparsity: float | Literal["paper"] = 0,
    ) -> None:
        if isinstance(groups, tuple):
            raise InputError(ONE_MODE.format("MMSB"))
        self.groups = groups = require_groups(groups)
        if sparsity != "paper" and not (isinstance(sparsity, Real) and 0 <= float(sparsity) < 1):
            raise InputError(f'sparsity must be at least 0 and below 1, or "paper", not {sparsity!r}.')
        self.sparsity: Any = sparsity if sparsity == "paper" else float(sparsity)
        self.estimates_psi = isinstance(block_prior, str) and block_prior == "estimate"
        self.memberships = conjugate.membership_prior(0.1 if membership_prior is None else membership_prior, groups)
        if block_prior is None or self.estimates_psi:
            linked, absent = (np.full((groups, groups), psi, np.float32) for psi in DEFAULT_PSI)
            self.blocks = conjugate.ProbabilityPrior(linked, absent)
        else:
            self.blocks = conjugate.probability_prior(block_prior, (groups, groups))

    def __call__(self, data: LinkData) -> None:
        if self.estimates_psi:
            raise InputError(
                'block_prior="estimate" works only with Gibbs, CollapsedGibbs and ParticleFilter. '
                "Use one of those, or pass a Beta distribution."
            )
        blocks = sample_blocks(self.blocks.distribution(), (self.groups, self.groups))
        with numpyro.plate("nodes", data.num_nodes):
            memberships = numpyro.sample("memberships", self.memberships.distribution())
        factors = Factors.of_memberships(memberships, self.link_blocks(blocks, data))
        observe_factors(factors, log_likelihood(factors, data))

    def __repr__(self) -> str:
        sparsity = f", sparsity={self.sparsity!r}" if self.sparsity else ""
        estimate = ", block_prior='estimate'" if self.estimates_psi else ""
        return f"{type(self).__name__}(groups={self.groups}{estimate}{sparsity})"

    def ceiling(self, data: LinkData) -> Any:
        """1 - rho, the highest probability that a link can have."""
        if self.sparsity != "paper":
            return 1 - self.sparsity
        return jnp.minimum(data.exposure / jnp.maximum(observed_pairs(data), 1), 1)

    def link_blocks(self, blocks: Float[Array, "groups groups"], data: LinkData) -> Float[Array, "groups groups"]:
        """The probability of a link, given both roles."""
        return self.ceiling(data) * (blocks if data.directed else jnp.triu(blocks) + jnp.triu(blocks, 1).T)

    def get_initial_values(self, start: InitialValues, share: float) -> dict[str, np.ndarray]:
        """The sites' values at `start`, with `share` of each membership on the node's cluster."""
        return {"memberships": start.memberships(share), "blocks": start.block_densities().astype(np.float32)}

    def simulate(
        self, nodes: Any, *, seed: int = 0, directed: bool = True, **pinned: Any
    ) -> tuple[Network, dict[str, np.ndarray]]:
        """Draw a network among `nodes`, a number or labels. Any site can be pinned by keyword.

        The truth holds each site, and `membership_shares` and `block_probabilities`, which a posterior estimates.
        """
        if self.sparsity == "paper":
            raise InputError('sparsity="paper" is read off a network, so it cannot make one. Give a number.')
        if sides.of(labels := node_labels(nodes)) is not None:
            raise InputError(ONE_MODE.format("MMSB"))
        return simulate(self, labels, seed, pinned, directed=directed)
