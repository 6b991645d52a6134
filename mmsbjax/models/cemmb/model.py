"""The co-evolving mixed-membership blockmodel of Cho, Galstyan and Ver Steeg, and its sparse form."""

import math
from numbers import Real
from typing import Any, NamedTuple, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float

from mmsbjax.errors import InputError, require_count, require_groups
from mmsbjax.models.base import ONE_MODE, Model
from mmsbjax.models.cemmb.dynamics import Dynamics, Influence, stacked_scales, to_memberships, walk, zero_sum_basis
from mmsbjax.models.cemmb.likelihood import snapshots_log_likelihood
from mmsbjax.models.cemmb.priors import checked, checked_scale, half_normal, normal, site
from mmsbjax.models.cemmb.simulation import simulate_snapshots
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import observe_factors
from mmsbjax.models.snapshots import AlignedSnapshots
from mmsbjax.models.weights import require_choice, sample_burstiness
from mmsbjax.network import Network
from mmsbjax.numerics.arrays import dot

PRIORS = {  # the site that each argument is for
    "blocks": "block_prior",
    "susceptibility": "susceptibility_prior",
    "noise": "noise_prior",
    "initial_scale": "initial_scale_prior",
    "initial_mean": "initial_mean_prior",
}


class Parameters(NamedTuple):
    """Everything but the positions. The activities are None in the paper's model."""

    dynamics: Dynamics
    blocks: Float[Array, "times groups groups"]  # with the sparsity and each snapshot's level taken in
    activities: Float[Array, "times nodes ends"] | None
    expected_activities: Float[Array, "nodes ends"] | None  # in a snapshot not yet seen
    burstiness: Float[Array, ""] | None = None


class CEMMB(Model):
    """Memberships that drift over time, each node's towards those of the nodes that it linked to.

    A node's logits move by `susceptibility * (its neighbours' mean - its own)`, plus noise. Every prior is a NumPyro
    distribution, or a value that fixes the parameter.

    Args:
        groups: The number of groups, K.
        degree_corrected: Give each node a sending and a receiving activity in each snapshot, and use the Poisson
            link, whose cost grows with links. `False` is the paper's Bernoulli model, whose cost grows with pairs.
        shared_blocks: One block matrix for all time, or else one for each snapshot.
        sparsity: The paper's rho, in [0, 1). It scales the blocks by `1 - sparsity`.
        influence: What a node is pulled towards: its `"neighbours"`, the `"mean"` of all nodes, or `"none"`.
        block_prior: For B, single or K by K. By default uniform between 0 and 1.
        susceptibility_prior: For beta, single or by node. By default the logits share a learned mean and spread.
        noise_prior: For the standard deviation of a step, by default `LogNormal(log 0.3, 0.7)`, or for its K by K
            covariance (the paper's Sigma).
        initial_scale_prior: The same for the first logits (the paper's A). By default `LogNormal(0.5, 0.5)`.
        initial_mean_prior: For their mean (the paper's alpha), single or by group. By default `Normal(0, 1)`.
        weighted: As for `DegreeCorrectedMMSB`. A node is then pulled towards each neighbour by its share of the weight.
            The paper's model has no weights.

    The program takes a `SnapshotData`. docs/cemmb.md lists its sites.
    """

    static = ("groups", "degree_corrected", "shared_blocks", "sparsity", "influence", "weighted")
    degree_corrected: bool
    shared_blocks: bool
    sparsity: float
    influence: Influence
    weighted: bool | None
    blocks: Any  # each of these is a prior or a fixed value
    susceptibility: Any
    noise: Any
    initial_scale: Any
    initial_mean: Any

    def __init__(
        self,
        groups: int,
        degree_corrected: bool = True,
        *,
        shared_blocks: bool = True,
        sparsity: float = 0,
        influence: Influence = "neighbours",
        block_prior: Any = None,
        susceptibility_prior: Any = None,
        noise_prior: Any = None,
        initial_scale_prior: Any = None,
        initial_mean_prior: Any = None,
        weighted: bool | None = None,
    ) -> None:
        if isinstance(groups, tuple):
            raise InputError(ONE_MODE.format("CEMMB"))
        self.groups = groups = require_groups(groups, 2)
        for name, value in ("degree_corrected", degree_corrected), ("shared_blocks", shared_blocks):
            if not isinstance(value, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {value!r}.")
        if not (isinstance(sparsity, Real) and 0 <= float(sparsity) < 1):
            raise InputError(f"sparsity must be at least 0 and below 1, not {sparsity!r}.")
        if influence not in get_args(Influence.__value__):
            raise InputError(f'influence must be "neighbours", "mean" or "none", not {influence!r}.')
        self.degree_corrected, self.shared_blocks = bool(degree_corrected), bool(shared_blocks)
        self.sparsity, self.influence, self.weighted = float(sparsity), influence, require_choice(weighted)
        if weighted and not degree_corrected:
            raise InputError("The paper's CEMMB has no weights. Leave out weighted=True, or degree_corrected=False.")

        def given(prior: Any, family: Any, *parameters: float) -> Any:
            return family(*np.float32(parameters), validate_args=False) if prior is None else prior

        highest, values = (math.inf, "positive numbers") if degree_corrected else (1, "probabilities")
        self.blocks = checked(given(block_prior, dist.Beta, 1, 1), "block_prior", (groups, groups), 0, highest, values)
        if susceptibility_prior is not None:
            susceptibility_prior = checked(susceptibility_prior, "susceptibility_prior", None, 0, 1, "shares (0 to 1)")
        self.susceptibility = susceptibility_prior
        self.noise = checked_scale(given(noise_prior, dist.LogNormal, math.log(0.3), 0.7), "noise_prior", groups)
        self.initial_scale = checked_scale(
            given(initial_scale_prior, dist.LogNormal, 0.5, 0.5), "initial_scale_prior", groups
        )
        self.initial_mean = checked(
            given(initial_mean_prior, dist.Normal, 0, 1), "initial_mean_prior", (groups,), -math.inf, math.inf, "logits"
        )

    def __call__(self, data: SnapshotData) -> None:
        parameters = self.parameters(data)
        innovations = site("innovations", normal(), (data.num_times, data.num_nodes, self.groups - 1))
        path, _ = walk(self.influence, parameters.dynamics, data, innovations)
        numpyro.deterministic("positions", path.positions)
        factors = self.factors(path.positions, parameters.blocks, parameters.activities)
        observe_factors(factors, snapshots_log_likelihood(factors, data, parameters.burstiness))

    def parameters(self, data: SnapshotData) -> Parameters:
        """The first part of the program: every site but the innovations."""
        times, groups = data.num_times, self.groups
        followers = data.has_neighbours if self.influence == "neighbours" else data.present
        dynamics = Dynamics(
            dot(zero_sum_basis(groups), site("initial_mean", self.initial_mean, (groups,))),
            stacked_scales(site("initial_scale", self.initial_scale), site("noise", self.noise), groups, times),
            self._susceptibility(data.num_nodes) * followers,
        )
        blocks = site("blocks", self.blocks, (groups, groups) if self.shared_blocks else (times, groups, groups))
        if not data.directed:
            blocks = jnp.triu(blocks) + jnp.triu(blocks, 1).mT
        blocks = jnp.broadcast_to((1 - self.sparsity) * blocks, (times, groups, groups))
        if not self.degree_corrected:
            return Parameters(dynamics, blocks, None, None)

        ends = 1 + data.directed
        level = site("level", normal(2, 2), (times,))  # about the log of a node's number of links
        spread, swing = (site(name, half_normal(), (ends,)) for name in ("activity_spread", "activity_swing"))
        usual = spread * site("activity_offsets", normal(), (data.num_nodes, ends))
        logs = usual + swing * site("activity_shocks", normal(), (times, data.num_nodes, ends))
        blocks = blocks * jnp.exp(level)[:, None, None] / data.num_nodes
        burstiness = None if data.weights is None or self.weighted is False else sample_burstiness(data.weights)
        return Parameters(dynamics, blocks, jnp.exp(logs), jnp.exp(usual + swing**2 / 2), burstiness)

    def factors(self, positions: Array, blocks: Array, activities: Array | None) -> Factors:
        memberships = to_memberships(positions)
        if activities is None:
            return Factors.of_memberships(memberships, blocks)
        return Factors.with_activities(memberships * activities[..., :1], blocks, memberships * activities[..., -1:])

    def aligned(self, snapshots: Any) -> AlignedSnapshots:
        """The snapshots on one set of nodes, with their weights if this model takes them."""
        return AlignedSnapshots.of(snapshots, self.weighted if self.degree_corrected else False)

    def changed(self, **arguments: Any) -> Self:
        """The same model with some arguments replaced."""
        return type(self)(**self.arguments | arguments)

    def simulate(
        self, nodes: Any, *, seed: int = 0, times: int = 8, directed: bool = True, **pinned: Any
    ) -> tuple[Network, dict[str, np.ndarray]]:
        """Draw a network among `nodes`, a number or labels, at times 0 to `times - 1`. Sites can be pinned by keyword.

        The truth holds each site, and `trajectories` and `block_probabilities` by time, which a posterior estimates.
        Take the network's `snapshots(1)`, which keeps any that has no link between two that have.
        """
        model = self.changed(**{PRIORS[name]: value for name, value in pinned.items() if name in PRIORS})
        rest = {name: value for name, value in pinned.items() if name not in PRIORS}
        return simulate_snapshots(model, nodes, require_count(times, "times"), seed, directed, rest)

    def __repr__(self) -> str:
        usual = {"degree_corrected": True, "shared_blocks": True, "sparsity": 0, "influence": "neighbours"}
        shown = [f"{name}={getattr(self, name)!r}" for name in self.static if getattr(self, name) != usual.get(name)]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _susceptibility(self, nodes: int) -> Float[Array, "nodes"]:
        if self.influence == "none":
            return site("susceptibility", np.zeros(()), (nodes,))
        if self.susceptibility is not None:
            return site("susceptibility", self.susceptibility, (nodes,))
        # Independent priors would each pull towards their own mean, and so find influence in data that has none.
        centre, spread = site("susceptibility_centre", normal(-1.5, 1.5)), site("susceptibility_spread", half_normal())
        logits = centre + spread * site("susceptibility_offsets", normal(), (nodes,))
        return numpyro.deterministic("susceptibility", jax.nn.sigmoid(logits))
