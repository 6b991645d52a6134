"""Fitting one given model to one network, or to its snapshots."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, cast, runtime_checkable

from mmsbjax.errors import InputError, require_count
from mmsbjax.inference.cemmb import methods as cemmb_methods
from mmsbjax.inference.counting import spectral_count
from mmsbjax.inference.gradient.nuts import NUTS
from mmsbjax.inference.gradient.svi import SVI, rehearse
from mmsbjax.inference.gradient.unconstrained import weighting_of
from mmsbjax.inference.mcmc.gibbs_sampler import KERNELS
from mmsbjax.inference.pooling import Pool
from mmsbjax.inference.runtime.gibbs_methods import Gibbs
from mmsbjax.models.base import ONE_MODE, Model
from mmsbjax.models.cemmb.model import CEMMB
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.covariates import design_of
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import MMSB
from mmsbjax.models.snapshots import AlignedSnapshots
from mmsbjax.models.weights import Weights, amounts_of, in_units
from mmsbjax.network import Network
from mmsbjax.network.observed import Observed
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.dynamic import DynamicPosterior
from mmsbjax.threads import limit_blas_threads


@runtime_checkable
class Method(Protocol):
    def run(self, model: Any, data: LinkData, seed: int) -> Pool: ...


@limit_blas_threads()
def fit_model(network: Any, model: Any, method: Any = None, seed: int = 0, pair_effects: bool = True) -> Posterior:
    """Without `pair_effects`, a static fit learns no correction."""
    require_model(model)
    if method is not None and (isinstance(method, type) or not isinstance(method, Method)):
        raise InputError(f"{method!r} is not a method. Give mx.Gibbs(), mx.CollapsedGibbs(), mx.SVI() or mx.NUTS().")
    seed = require_count(seed, "seed", 0)
    if isinstance(model, CEMMB):
        return fit_snapshots(model.aligned(network), model, method or SVI(), seed)
    require_links(network)
    method = method or (Gibbs() if type(model) in KERNELS else SVI())
    data, known = prepare(network, model)
    pool = method.run(model, data, seed)
    if not pair_effects:
        pool = replace(pool, rehearsal=None)
    elif isinstance(method, SVI | NUTS):
        pool = replace(pool, rehearsal=rehearse(method, model, data, seed))
    name = repr(model) if isinstance(model, Model) else getattr(model, "__name__", type(model).__name__)
    return Posterior.of_network(network.nodes, name, pool, Observed.from_network(network), **known)


@limit_blas_threads()
def count_groups(network: Network, *, weighted: bool | None = None) -> int:
    """The number of groups, without fitting: the patterns in the links that stand out from the same links shuffled.

    A random network gets 1, however uneven its degrees. With two modes, the number serves each side.

    Args:
        network: One `Network`.
        weighted: As for `DegreeCorrectedMMSB`.
    """
    require_links(network)
    return spectral_count(prepare(network, DegreeCorrectedMMSB(1, weighted=weighted))[0])


def build_model_data(network: Network | Sequence[Network], model: Any) -> LinkData | SnapshotData:
    """A network as the pytree of arrays that a model takes, for NumPyro's own tools and for `mx.mcmc`.

    Rows are the nodes of `network.nodes`, in order. Weights and attributes are included if the model uses them.

    Args:
        network: A `Network` or, for `CEMMB`, its snapshots.
        model: A built-in model, or a NumPyro function that ends in `observe`.
    """
    require_model(model)
    if isinstance(model, CEMMB):
        return SnapshotData.from_snapshots(model.aligned(network))
    require_links(network)
    return prepare(cast(Network, network), model)[0]


def prepare(network: Network, model: Any) -> tuple[LinkData, dict[str, Any]]:
    """The data as this model takes it, and what a result must know to give it back in the user's terms."""
    data, known = LinkData.from_network(network), dict[str, Any](attributes=network.attributes)
    if isinstance(model, MMSB) and network.two_mode:
        raise InputError(ONE_MODE.format("MMSB"))
    if isinstance(model, DegreeCorrectedMMSB) and model.covariates:
        design, known["covariates"] = design_of(network.attributes, model.covariates)
        data = replace(data, design=design)
    weighted = model.weighted if type(model) in KERNELS else weighting_of(model, data)
    if network.weighted if weighted is None else weighted:
        counts, known["weight_unit"] = in_units(amounts_of(network), data.num_pairs)
        data = data.with_weights(None if counts is None else Weights.of(counts))
    return data, known


def fit_snapshots(snapshots: AlignedSnapshots, model: CEMMB, method: Any, seed: int) -> DynamicPosterior:
    data = cemmb_methods.prepare(snapshots, model, method)
    fit = cemmb_methods.run(method, model, data, seed)
    forecast = partial(cemmb_methods.rehearse, method, model, data, seed=seed)
    return DynamicPosterior.of_snapshots(snapshots, repr(model), fit, forecast, seed)


def require_model(model: object) -> None:
    if isinstance(model, type) or not callable(model):
        raise InputError(
            f"{model!r} is not a model. Give one such as mx.DegreeCorrectedMMSB(groups=10), or a function."
        )


def require_links(network: Any) -> None:
    if not isinstance(network, Network):
        raise InputError(
            f"This model is fitted to one Network, not to a {type(network).__name__}. Make one with mx.read_network "
            "or mx.Network.from_pandas. For snapshots, use mx.CEMMB or mx.ParticleFilter."
        )
    if not len(network.pairs):
        raise InputError("The network has no links, so there is nothing to fit. Check the columns and min_weight.")
