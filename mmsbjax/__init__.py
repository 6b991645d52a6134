"""Mixed-membership blockmodels for networks and streams of links. This file lists the whole public API.

Names are imported on first use, so that the command line and the readers start without JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmsbjax import plot as plot
    from mmsbjax.api import fit as fit
    from mmsbjax.api import load as load
    from mmsbjax.errors import InferenceError as InferenceError
    from mmsbjax.errors import InputError as InputError
    from mmsbjax.evaluation import evaluate as evaluate
    from mmsbjax.evaluation import select_groups as select_groups
    from mmsbjax.fitting import build_model_data as build_model_data
    from mmsbjax.fitting import count_groups as count_groups
    from mmsbjax.inference import mcmc as mcmc
    from mmsbjax.inference import smc as smc
    from mmsbjax.inference.gradient.nuts import NUTS as NUTS
    from mmsbjax.inference.gradient.svi import SVI as SVI
    from mmsbjax.inference.runtime.gibbs_methods import CollapsedGibbs as CollapsedGibbs
    from mmsbjax.inference.runtime.gibbs_methods import Gibbs as Gibbs
    from mmsbjax.inference.smc.forgetting import Decay as Decay
    from mmsbjax.inference.smc.forgetting import Discard as Discard
    from mmsbjax.models import priors as priors
    from mmsbjax.models.cemmb.model import CEMMB as CEMMB
    from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB as DegreeCorrectedMMSB
    from mmsbjax.models.likelihoods import observe as observe
    from mmsbjax.models.mmsb import MMSB as MMSB
    from mmsbjax.network import Holdout as Holdout
    from mmsbjax.network import Network as Network
    from mmsbjax.network import datasets as datasets
    from mmsbjax.posterior import Posterior as Posterior
    from mmsbjax.posterior.dynamic import DynamicPosterior as DynamicPosterior
    from mmsbjax.posterior.influence import influence_test as influence_test
    from mmsbjax.readers import read_attributes as read_attributes
    from mmsbjax.readers import read_network as read_network
    from mmsbjax.tracking import ParticleFilter as ParticleFilter

__version__ = "0.2.0"

_HOMES = {
    "api": ["fit", "load"],
    "errors": ["InferenceError", "InputError"],
    "evaluation": ["evaluate", "select_groups"],
    "fitting": ["build_model_data", "count_groups"],
    "inference.smc.forgetting": ["Decay", "Discard"],
    "inference.runtime.gibbs_methods": ["CollapsedGibbs", "Gibbs"],
    "inference.gradient.nuts": ["NUTS"],
    "inference.gradient.svi": ["SVI"],
    "models.cemmb.model": ["CEMMB"],
    "models.degree_corrected": ["DegreeCorrectedMMSB"],
    "models.likelihoods": ["observe"],
    "models.mmsb": ["MMSB"],
    "network": ["Holdout", "Network"],
    "posterior": ["Posterior"],
    "posterior.dynamic": ["DynamicPosterior"],
    "posterior.influence": ["influence_test"],
    "readers": ["read_attributes", "read_network"],
    "tracking": ["ParticleFilter"],
}
_MODULES = {
    "datasets": "network.datasets",
    "mcmc": "inference.mcmc",
    "plot": "plot",
    "priors": "models.priors",
    "smc": "inference.smc",
}

__all__ = sorted([*_MODULES, *(name for names in _HOMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"mmsbjax.{_MODULES[name]}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"mmsbjax.{home}"), name)
    raise AttributeError(f"module 'mmsbjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
