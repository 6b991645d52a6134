"""The public `init` and `step` of the static models' Gibbs samplers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mmsbjax.errors import InputError
from mmsbjax.inference.initialization import InitializationGraph, initialize_spectrally
from mmsbjax.inference.limits import require_size
from mmsbjax.inference.mcmc.base import Kernel, SamplingAlgorithm, SweepInfo
from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
from mmsbjax.inference.mcmc.edge_state import EdgeGibbsState
from mmsbjax.inference.mcmc.pair_gibbs import NODE_KERNEL
from mmsbjax.inference.mcmc.pair_state import PairGibbsState
from mmsbjax.models.base import ONE_MODE
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import MMSB
from mmsbjax.models.shape import Shape
from mmsbjax.numerics.arrays import is_traced
from mmsbjax.numerics.random import Key, from_jax_key, split_key

type StaticModel = DegreeCorrectedMMSB | MMSB
type GibbsState = EdgeGibbsState | PairGibbsState

# By exact type: a subclass may have another density, and must not inherit a kernel for the wrong one.
KERNELS: dict[type, Kernel] = {DegreeCorrectedMMSB: EDGE_KERNEL, MMSB: NODE_KERNEL}


def get_kernel(model: object, method_name: str) -> Kernel:
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Give a model, such as mx.DegreeCorrectedMMSB(groups=10).")
    if type(model) not in KERNELS:
        name = getattr(model, "__name__", type(model).__name__)
        raise InputError(
            f"{method_name} works on DegreeCorrectedMMSB and MMSB only, not on {name}. "
            "Fit it with mx.SVI() or mx.NUTS()."
        )
    return KERNELS[type(model)]


def gibbs(model: StaticModel, data: LinkData) -> SamplingAlgorithm:
    """The Gibbs sampler that `mx.fit` runs, as a pair of functions.

    Args:
        model: A `DegreeCorrectedMMSB` or an `MMSB`. For `step`, the values of its priors may be traced.
        data: From `mx.build_model_data(network, model)`. For `step`, it may be traced.

    Returns:
        `init(rng_key) -> state`, which clusters the network spectrally on the host, and
            `step(rng_key, state) -> (state, info)`, which makes one sweep and works under `jit`, `vmap` and `scan`.
    """
    kernel, priors = _bind_kernel(model, data)
    shape = Shape.of(model.groups, data.two_mode)

    def init(rng_key: Array) -> GibbsState:
        key = from_jax_key(rng_key)
        require_concrete((key, model, data))
        require_size(shape.width, data.num_nodes, not kernel.has_activities)
        if not len(data.source):
            raise InputError("data has no links, so there is nothing to sample from.")
        cluster_key, role_key = split_key(key)
        graph = InitializationGraph.from_data(jax.device_get(data), shape)
        (initial_values,) = initialize_spectrally([cluster_key], graph)
        return _call_in_float32(init_roles, kernel, role_key, kernel.init(model, initial_values), priors, data)

    def step(rng_key: Array, state: GibbsState) -> tuple[GibbsState, SweepInfo]:
        if state.memberships.shape != (expected := (data.num_nodes, shape.width)):
            raise InputError(
                f"state.memberships has shape {state.memberships.shape}, but model and data need {expected}. "
                "Take the state from this sampler's init, and use jax.vmap for stacked states."
            )
        return _call_in_float32(_run_sweep, kernel, rng_key, state, priors, data)

    return SamplingAlgorithm(init, step)


def compute_factors(model: StaticModel, data: LinkData, state: GibbsState) -> Factors:
    """A state as `senders @ blocks @ receivers.T`, which is each pair's rate or, for `MMSB`, its probability.

    The result's `memberships()` are defined as a posterior's are. This works under `jit`, `vmap` and `scan`.
    """
    kernel, priors = _bind_kernel(model, data)
    return kernel.compute_factors(priors, state, data)


def init_roles[Priors, State](
    kernel: Kernel[Priors, State], key: Key, state: State, priors: Priors, data: LinkData
) -> State:
    """Give a state from `kernel.init` its first data."""
    if kernel.update_roles is None:
        return state
    no_data = replace(data, node_mask=jnp.zeros_like(data.node_mask), used_sizes=(data.num_used_nodes, 0))
    return kernel.update_roles(key, priors, state, no_data, data)


def require_concrete(arguments: object) -> None:
    if is_traced(arguments):
        raise InputError(
            "init runs on the host, so it cannot be under jit, vmap or scan. Call it for each key, and stack the "
            "states with jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)."
        )


def _bind_kernel(model: StaticModel, data: LinkData) -> tuple[Kernel, Any]:
    kernel = get_kernel(model, "mx.mcmc.gibbs")
    if not isinstance(data, LinkData):
        raise InputError(f"data must come from mx.build_model_data(network, model), not be a {type(data).__name__}.")
    if data.two_mode and isinstance(model, MMSB):
        raise InputError(ONE_MODE.format("MMSB"))
    is_weighted = data.weights is not None
    if (data.design is not None) != bool(getattr(model, "covariates", ())) or (is_weighted and model.weighted is False):
        raise InputError(f"data was built for another model than {model!r}. Call mx.build_model_data(network, model).")
    return kernel, kernel.build_priors(model, Shape.of(model.groups, data.two_mode)[:2])


def _run_sweep(kernel: Kernel, rng_key: Array, state: Any, priors: Any, data: LinkData) -> tuple[Any, SweepInfo]:
    return kernel.step(from_jax_key(rng_key), priors, state, data, 0)[:2]


def _call_in_float32[Result](function: Callable[..., Result], kernel: Kernel, *arguments: Any) -> Result:
    with jax.enable_x64(False):
        return jax.jit(function, static_argnums=0)(kernel, *arguments)
