"""The state and the priors of the degree-corrected model's kernel: their construction, padding and factors."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from mmsbjax.inference.mcmc.base import BlockShape
from mmsbjax.models.base import InitialValues
from mmsbjax.models.conjugate import UNUSED, MembershipPrior, RatePrior
from mmsbjax.models.covariates import EFFECTS, Effects
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB, compute_link_factors
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.network.sides import Sides
from mmsbjax.numerics.arrays import pad_last_axes
from mmsbjax.numerics.random import LOG_FLOOR

INITIAL_PROPORTION = 0.8  # of a node's memberships, on its cluster
MIN_MEMBERSHIP = math.exp(LOG_FLOOR)


class EdgeGibbsState(NamedTuple):
    """One sample of the parameters of `DegreeCorrectedMMSB`.

    Attributes:
        memberships: The site `memberships`, with a row for each node.
        activities: The sites `sending` and, if the network is directed, `receiving`, as columns.
        blocks: The site `blocks`.
        degree_shape: The site `evenness`.
        rate_scale: The site `volume`, or 1 if the model has none.
        dispersion_offset: With weights, the site `burstiness` less `data.min_dispersion`.
        group_mask: The active groups, with a row for each node type. A sweep leaves the others empty. They must all
            be active under covariates, or under a prior that is not conjugate.
        effects: The effects of `priors.Covariates`, if the model has them.
    """

    memberships: Float[Any, "nodes groups"]
    activities: Float[Any, "nodes endpoints"]
    blocks: Float[Any, "groups groups"]
    degree_shape: Float[Any, "endpoints"]
    rate_scale: Float[Any, ""]
    dispersion_offset: Float[Any, ""]
    group_mask: Bool[Any, "node_types groups"]
    effects: Effects | None = None

    def get_dispersion(self, data: LinkData) -> Float[Array, ""] | None:
        return None if data.weights is None else self.dispersion_offset + data.min_dispersion

    def get_block_mask(self) -> Bool[Array, "groups groups"]:
        num_rows, num_columns = self.blocks.shape
        return self.group_mask[0, :num_rows, None] & self.group_mask[-1, :num_columns]

    def get_scaled_blocks(self) -> Float[Array, "groups groups"]:
        return self.rate_scale * self.blocks * self.get_block_mask()


class EdgePriors(NamedTuple):
    """They do not hold the number of groups, so one compiled sweep serves every model within a group capacity."""

    memberships: MembershipPrior
    blocks: RatePrior
    volume_rate: Float[Any, ""] | None  # of the rate scale's exponential prior, or None if that is fixed at 1

    def get_concentration(self, group_mask: Bool[Array, "node_types groups"], sides: Sides | None) -> Array:
        """The Dirichlet prior of the nodes on these `sides`, or of any node. It keeps an inactive group empty."""
        concentration = jnp.where(group_mask, self.memberships.concentration, UNUSED)
        return concentration[0] if sides is None else concentration[sides]


def build_priors(model: DegreeCorrectedMMSB, block_shape: BlockShape) -> EdgePriors:
    memberships, blocks = model.memberships, model.blocks
    concentration, rate = (pad_last_axes(part, *block_shape, fill=1) for part in blocks[:2])
    return EdgePriors(
        memberships._replace(concentration=pad_last_axes(memberships.concentration, max(block_shape), fill=1)),
        blocks._replace(concentration=concentration, rate=rate),
        model.volume_rate,
    )


def init(model: DegreeCorrectedMMSB, initial_values: InitialValues) -> EdgeGibbsState:
    values, data, shape = model.get_initial_values(initial_values, INITIAL_PROPORTION), *initial_values[-2:]
    group_mask = np.arange(shape.width) < np.array(shape[: 1 + shape.two_mode])[:, None]
    is_active = group_mask[0 if data.sides is None else data.sides]
    return EdgeGibbsState(
        memberships=np.where(is_active, values["memberships"], np.float32(MIN_MEMBERSHIP)),
        activities=np.stack([values["sending"], values["receiving"]][: 1 + data.directed], axis=1),
        blocks=values["blocks"],
        degree_shape=values["evenness"],
        rate_scale=values["volume"],
        dispersion_offset=np.asarray(1 if data.weights is None else values["burstiness"] - data.min_dispersion, "f4"),
        group_mask=group_mask,
        effects=Effects(np.log(values["factors"]), values["slopes"], values["shapes"]) if model.covariates else None,
    )


def reindex(state: EdgeGibbsState, order: Int[Any, "nodes"], block_shape: BlockShape) -> EdgeGibbsState:
    """A new node copies the first, until `extend` draws it."""
    width, order = max(block_shape), order.clip(min=0)
    return state._replace(
        memberships=pad_last_axes(state.memberships[order, :width], width, fill=MIN_MEMBERSHIP),
        activities=state.activities[order],
        blocks=pad_last_axes(state.blocks[: block_shape[0], : block_shape[1]], *block_shape),
        group_mask=pad_last_axes(state.group_mask[:, :width], width),
    )


def compute_factors(_: EdgePriors, state: EdgeGibbsState, data: LinkData) -> Factors:
    return compute_link_factors(state.memberships, state.activities, state.get_scaled_blocks(), data)


def get_sites(state: EdgeGibbsState, data: LinkData) -> dict[str, Array]:
    sites = {} if (dispersion := state.get_dispersion(data)) is None else {"burstiness": dispersion}
    if state.effects is not None:
        sites[EFFECTS] = Shape(len(state.blocks), state.blocks.shape[1], data.two_mode).unfolded(state.effects.rows())
    return sites
