"""The ways from a round's past to a posterior: a filter that moves on, or a fit that starts afresh."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from mmsbjax.errors import InputError
from mmsbjax.evaluation.rounds import Round, union
from mmsbjax.fitting import fit_model
from mmsbjax.inference.limits import require_few_pairs
from mmsbjax.inference.mcmc.gibbs_sampler import KERNELS
from mmsbjax.models.cemmb.model import CEMMB
from mmsbjax.models.mmsb import MMSB
from mmsbjax.network import Network, sides
from mmsbjax.posterior import Posterior
from mmsbjax.tracking import ParticleFilter

type Learner = Callable[[Round], tuple[Posterior, float]]  # the float scales its probabilities to one interval


def make_learner(model: Any, method: Any, tracker: Any, seed: int, stream: bool) -> Learner:
    """A learner for one fold."""
    if not stream:
        return lambda round: (fit_model(round.past[0], model, method, seed), 1.0)
    if _is_filtered(model, method, tracker):
        return _follow(_new_filter(model, {} if tracker is None else tracker, seed))
    if isinstance(model, CEMMB):
        return lambda round: (fit_model(round.past, model, method, seed), 1.0)
    return lambda round: (fit_model(union(round.past), model, method, seed), round.volume)


def require_learnable(model: Any, method: Any, tracker: Any, past: Sequence[Network]) -> None:
    """Refuse at the start a stream that would outgrow its model in a later round."""
    if not (isinstance(model, MMSB) or (isinstance(model, CEMMB) and not model.degree_corrected)):
        return
    nodes = [snapshot.nodes for snapshot in past]
    is_filtered = _is_filtered(model, method, tracker)
    require_few_pairs(max(map(len, nodes)) if is_filtered else len(reduce(sides.extend, nodes)))


def _is_filtered(model: Any, method: Any, tracker: Any) -> bool:
    return tracker is not None or (method is None and type(model) in KERNELS and not getattr(model, "covariates", ()))


def _follow(tracker: ParticleFilter) -> Learner:
    absorbed = 0

    def learn(round: Round) -> tuple[Posterior, float]:
        nonlocal absorbed
        for snapshot in round.past[absorbed:]:
            tracker.update(snapshot)
        absorbed = len(round.past)
        return tracker.posterior, 1.0

    return learn


def _new_filter(model: Any, tracker: Any, seed: int) -> ParticleFilter:
    if isinstance(tracker, Mapping):
        return ParticleFilter(model, **{"seed": seed, **tracker})
    made = tracker() if callable(tracker) and not isinstance(tracker, type) else None
    if not isinstance(made, ParticleFilter) or len(made.history):
        raise InputError(
            'Each fold needs a new filter. Give tracker= its settings, such as {"particles": 8}, '
            "or a function of no arguments that makes one."
        )
    return made
