"""`fit` and `load`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mmsbjax import storage
from mmsbjax.errors import InputError
from mmsbjax.fitting import count_groups, fit_model
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB
from mmsbjax.network import Network
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.dynamic import DynamicPosterior
from mmsbjax.storage.archive import Record
from mmsbjax.tracking import ParticleFilter


def fit(data: Any, model: Any = None, method: Any = None, *, seed: int = 0) -> Posterior:
    """Fit a model to a network.

    Args:
        data: A `Network` or, for `CEMMB`, its snapshots.
        model: A built-in model, or a NumPyro function that ends in `observe`. By default `DegreeCorrectedMMSB`,
            with the number of groups that `count_groups` gives.
        method: By default `Gibbs()` where the model has a kernel, and otherwise `SVI()`.
        seed: The same seed gives the same result.
    """
    if model is None:
        if isinstance(data, Sequence) and len(data) and isinstance(data[0], Network):
            raise InputError(
                "Snapshots need a model: mx.fit(snapshots, mx.CEMMB(groups)), or a mx.ParticleFilter. "
                "mx.count_groups(network) suggests a number of groups."
            )
        model = DegreeCorrectedMMSB(count_groups(data))
    return fit_model(data, model, method, seed)


def load(path: storage.PathLike, model: Any = None) -> Any:
    """A saved `Posterior` or `ParticleFilter`, from a file or from the `--out` folder of a command.

    A filter whose prior is a class of your own needs its `model` again.
    """
    readers: dict[str, Callable[[Record], Any]] = {
        "posterior": Posterior.from_record,
        "snapshots": DynamicPosterior.from_record,
        "filter": partial(ParticleFilter.from_record, model=model),
    }
    return storage.load(path, readers)
