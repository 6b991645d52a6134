"""Any NumPyro model of links, restated on the real line in a way that float32 can bear.

NumPyro's own transforms pass through the constrained value, which underflows under a sparse prior. Here the sparse
families have their densities written directly in the free coordinates.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import optax
from jax import Array, lax
from jax.scipy.special import betaln, gammaln
from numpyro import handlers
from numpyro.distributions import constraints

from mmsbjax.errors import InputError
from mmsbjax.inference.initialization import InitializationGraph, initialize_spectrally
from mmsbjax.inference.runtime.cost_model import check_gradient_memory
from mmsbjax.inference.runtime.replicas import map_replicas, stack_replicas
from mmsbjax.models.base import InitialValues, Model
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import FACTOR_SITES, traced_factors, traced_weighting
from mmsbjax.models.links import LinkData
from mmsbjax.models.priors import LogisticNormal
from mmsbjax.models.simulation import is_latent
from mmsbjax.numerics.random import LOG_FLOOR, Key, to_simplex

type Program = Callable[[Any], None]
type Position = dict[str, Array]

MATCHING_STEPS = 300
ALIGNED_SITES = ("memberships", "blocks")  # a result gives these from its aligned factors


class Coordinates:
    """A site's free coordinates: the maps to and from its value, and its prior's density in them."""

    def __init__(self, prior: dist.Distribution) -> None:
        self.prior = self.base = prior
        while isinstance(self.base, dist.Independent | dist.ExpandedDistribution):
            self.base = self.base.base_dist
        self.on_simplex = self.base.support is constraints.simplex
        self.transform = None if self.on_simplex else dist.biject_to(prior.support)
        self.shape = prior.shape() if self.transform is None else self.transform.inverse_shape(prior.shape())

    def value(self, free: Array) -> Array:
        if self.transform is None:
            return to_simplex(jnp.exp(free - lax.stop_gradient(free.max(axis=-1, keepdims=True))))
        return self.transform(jnp.maximum(free, LOG_FLOOR) if type(self.base) is dist.Gamma else free)

    def free(self, value: Array) -> Array:
        value = jnp.broadcast_to(jnp.asarray(value, float), self.prior.shape())  # Normal(0, 1) has an integer mean
        if self.transform is not None:
            free = self.transform.inv(value)
            return jnp.where(jnp.isfinite(free), free, 0)  # a start from the data may lie outside the support
        logs = jnp.log(value)
        if type(self.base) is dist.Dirichlet:
            return logs + jnp.log(jnp.sum(self.base.concentration, axis=-1, keepdims=True))
        return logs - logs.mean(axis=-1, keepdims=True)

    def log_density(self, free: Array) -> Array:
        base = self.base
        if type(base) is dist.Dirichlet:  # the softmax of independent log-gamma variates
            return (base.concentration * free - jnp.exp(free) - gammaln(base.concentration)).sum()
        if type(base) is LogisticNormal:
            return dist.Normal(0, base.scale).log_prob(free).sum()
        if type(base) is dist.Gamma:
            scaled = free + jnp.log(base.rate)
            return (base.concentration * scaled - jnp.exp(scaled) - gammaln(base.concentration)).sum()
        if isinstance(base, dist.Beta):
            linked, absent = base.concentration1, base.concentration0
            return -(linked * jax.nn.softplus(-free) + absent * jax.nn.softplus(free) + betaln(linked, absent)).sum()
        value = self.value(free)
        if self.transform is None:  # the softmax ignores the mean coordinate, which gets a standard normal
            jacobian = jax.nn.log_softmax(free).sum() + dist.Normal().log_prob(free.mean(axis=-1)).sum()
        else:
            jacobian = self.transform.log_abs_det_jacobian(free, value).sum()
        return self.prior.log_prob(value).sum() + jacobian


def run_free(program: Program, data: Any, free: Callable[[str, Coordinates], Array]) -> tuple[Array, dict[str, Any]]:
    """Run a program with each latent site at `free(name, coordinates)`. Returns the log joint density and the trace."""
    priors = []

    def place(site: dict[str, Any]) -> Array | None:
        if site["type"] == "param":
            raise InputError(f"The site {site['name']!r} is a numpyro.param. Give it a prior with numpyro.sample.")
        if not is_latent(site) or site["value"] is not None:
            return None
        if site["fn"].support.is_discrete:
            raise InputError(f"The site {site['name']!r} is discrete. SVI and NUTS need it summed out.")
        copies = site["kwargs"].get("sample_shape")
        coordinates = Coordinates(site["fn"].expand_by(copies) if copies else site["fn"])
        position = free(site["name"], coordinates)
        priors.append(coordinates.log_density(position) * (1 if site["scale"] is None else site["scale"]))
        site["infer"] = site["infer"] | {"free": True}
        return coordinates.value(position)

    with handlers.block():  # a handler further out, such as an ELBO's, must not count these sites again
        trace = handlers.trace(handlers.substitute(program, substitute_fn=place)).get_trace(data)
    rest = [
        (site["fn"].log_prob(site["value"]) * (1 if site["scale"] is None else site["scale"])).sum()
        for site in trace.values()
        if site["type"] == "sample" and "free" not in site["infer"]
    ]
    return sum(priors + rest, jnp.zeros(())), trace


def log_joint(program: Program, data: Any, position: Position) -> Array:
    return run_free(program, data, lambda name, _: position[name])[0]


def constrain(program: Program, data: Any, position: Position) -> tuple[Factors, dict[str, Array]]:
    """The factors at a position, and the values of the program's sites but those that the factors restate."""
    trace = run_free(program, data, lambda name, _: position[name])[1]
    sites = {
        name: site["value"]
        for name, site in trace.items()
        if (site["type"] == "deterministic" or is_latent(site)) and name not in (*FACTOR_SITES, *ALIGNED_SITES)
    }
    return traced_factors(trace), sites


def as_argument(program: Program) -> Program:
    """A built-in model is a pytree of arrays already; anything else is compiled in as a constant."""
    built_in = isinstance(program, Model) and type(program).__module__.startswith("mmsbjax.")
    return program if built_in else jax.tree_util.Partial(program)


def start_positions(program: Program, data: LinkData, keys: Key, gap: float) -> Position:
    """A position for each key, stacked, with each node's spectral cluster `gap` logits above its other groups."""
    shapes = describe(program, data)
    groups = shapes.shape.width
    check_gradient_memory(groups, data.num_nodes, not shapes.has_activities, len(keys))
    starts = initialize_spectrally(keys, InitializationGraph.from_data(data, shapes.shape))
    share = np.expm1(gap) / (np.expm1(gap) + groups)
    if hasattr(program, "get_initial_values"):
        return map_replicas(
            _place, (stack_replicas([program.get_initial_values(start, share) for start in starts]),), (program, data)
        )
    known = {} if data.weights is None else {"burstiness": data.weights.start(starts[0].block_links.sum())}
    wanted = stack_replicas([_start_factors(start, share, shapes.has_activities) for start in starts])
    return map_replicas(_match, (wanted,), (known, program, data))


def _place(values: dict[str, Any], program: Program, data: LinkData) -> Position:
    return position_of(program, data, values)


def position_of(program: Program, data: Any, values: dict[str, Any]) -> Position:
    """The position at which sites have the given values. Any other site starts at its prior's mean, if it has one."""
    position = {}

    def free(name: str, coordinates: Coordinates) -> Array:
        try:
            value = values.get(name)
            position[name] = coordinates.free(coordinates.prior.mean if value is None else value)
        except NotImplementedError:
            position[name] = jnp.zeros(coordinates.shape)
        return position[name]

    run_free(program, data, free)
    return position


def describe(program: Program, data: Any) -> Factors:
    """The shapes of a program's factors, without running it."""
    return jax.eval_shape(lambda data: constrain(program, data, position_of(program, data, {}))[0], data)


def weighting_of(program: Program, data: LinkData) -> bool | None:
    """The `weighted` that a program passes to `observe`, without running it."""
    found = []

    def run(data: LinkData) -> None:
        found.append(traced_weighting(run_free(program, data, lambda _, site: jnp.zeros(site.shape))[1]))

    jax.eval_shape(run, data)
    return found[0]


def _start_factors(start: InitialValues, share: float, has_activities: bool) -> Factors:
    memberships = start.memberships(share)
    if not has_activities:
        return Factors.of_memberships(memberships, start.block_densities())
    senders, receivers = (
        memberships * activity[:, None] for activity in (start.activities() * start.data.endpoint_mask).T
    )
    events = start.block_shares() * max(start.sent.sum(), 1)
    blocks = events / np.outer(senders.sum(axis=0), receivers.sum(axis=0))
    return Factors.with_activities(senders, blocks, receivers, start.data.two_mode)


def _match(wanted: Factors, known: dict[str, Any], program: Program, data: LinkData) -> Position:
    """For a program whose sites we know nothing about: move them until its factors are the wanted ones."""

    def logs(factors: Factors) -> list[Array]:
        senders, blocks, receivers = (jnp.log(part + 1e-20) for part in jax.tree.leaves(factors))
        if not factors.has_activities:
            return [senders, blocks]
        # Rates are unchanged if U or V is rescaled against B, so compare them at one common scale.
        sent, received = senders.mean(), receivers.mean()
        return [senders - sent, blocks + sent + received, receivers - received]

    def distance(position: Position) -> Any:
        found = logs(constrain(program, data, position)[0])
        gap = sum(((part - goal) ** 2).sum() for part, goal in zip(found, logs(wanted), strict=True))
        return gap + 1e-3 * sum((part**2).sum() for part in position.values())

    optimiser = optax.adam(optax.cosine_decay_schedule(0.2, MATCHING_STEPS))

    def improve(_: Array, state: tuple[Position, Any]) -> tuple[Position, Any]:
        updates, moments = optimiser.update(jax.grad(distance)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments

    position = position_of(program, data, known)
    matched = lax.fori_loop(0, MATCHING_STEPS, improve, (position, optimiser.init(position)))[0]
    return matched | {name: position[name] for name in known.keys() & position.keys()}
