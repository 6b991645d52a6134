"""Do nodes follow their neighbours? A comparison of CEMMB with two models in which they do not."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jax import Array, lax
from jaxtyping import Float

from mmsbjax.errors import InputError, require_count
from mmsbjax.inference.cemmb import guide as cemmb_guide
from mmsbjax.inference.cemmb import methods as cemmb_methods
from mmsbjax.inference.gradient.svi import SVI
from mmsbjax.inference.runtime.devices import fetch
from mmsbjax.inference.runtime.replicas import map_replicas
from mmsbjax.models.cemmb.dynamics import variances
from mmsbjax.models.cemmb.model import CEMMB
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.numerics import random
from mmsbjax.numerics.random import Key, derive_keys

RIVALS = {"neighbours": "following the neighbours", "mean": "reverting to the global mean", "none": "a random walk"}
DEFAULT_STEPS, ELBO_DRAWS = 3000, 200
LEAST_GAP = 5.0  # nats: a Bayes factor of 150, if the bounds were equally tight
COLUMNS = ["elbo", "se", "gap", "least_gap", "ruled_out", "susceptibility", "noise"]


@dataclass(frozen=True, eq=False, repr=False)
class InfluenceTest:
    """The outcome of `influence_test`.

    Attributes:
        verdict: The findings in plain words.
        influence: True if both other models are ruled out, False if influence is, None if the data cannot tell.
        table: By model. `elbo` is that of its best start, with Monte Carlo error `se`, and `gap` is how far it
            lies behind the best model. `least_gap` is the least such distance over the starts, less two standard
            errors; a model is `ruled_out` if that passes 5. `susceptibility` and `noise` are posterior means.
    """

    verdict: str
    influence: bool | None
    table: pd.DataFrame

    def __repr__(self) -> str:
        return f"{textwrap.fill(self.verdict, 100)}\n\n{self.table.to_string(float_format='{:,.2f}'.format)}"


def influence_test(snapshots: Any, model: CEMMB, method: SVI | None = None, *, seed: int = 0) -> InfluenceTest:
    """Fit `model` with nodes pulled towards their neighbours, towards the mean of all, and not at all, and compare.

    A large susceptibility alone is no proof of influence: memberships that merely drift together give one too.

    Args:
        snapshots: As for `fit`.
        model: A `CEMMB`. The three fits differ from it in `influence` alone.
        method: An `SVI`, since the fits are compared by their ELBO.
        seed: The same seed gives the same result.
    """
    method, seed = method or SVI(), require_count(seed, "seed", 0)
    if not isinstance(model, CEMMB):
        raise InputError(f"The test of influence needs a model such as mx.CEMMB(groups=3), not {model!r}.")
    if not isinstance(method, SVI):
        raise InputError("The test of influence compares ELBOs. Leave the method out, or give mx.SVI().")
    data = cemmb_methods.prepare(model.aligned(snapshots), model, method)
    figures, levelled, steps = [], True, method.steps or DEFAULT_STEPS
    method = replace(method, steps=steps)
    for influence in RIVALS:
        rival = model.changed(influence=influence)
        # The noise settles long after the ELBO looks level.
        optimum = cemmb_methods.optimise_guide(method, rival, data, seed, patience=steps // 2)
        stacked = derive_keys(method.starts, seed, 2), optimum.parameters
        figures.append(np.transpose(fetch(map_replicas(_figures, stacked, (rival, data)))))
        levelled &= optimum.levelled_off
    return judge(np.array(figures, float), levelled)


def _figures(key: Key, guide: cemmb_guide.Guide, model: CEMMB, data: SnapshotData) -> tuple[Array, ...]:
    def of_draw(key: Key) -> tuple[Array, ...]:
        state, elbo = cemmb_guide.draw(key, guide, model, data)
        scale = state.parameters.dynamics.scales[-1]
        return elbo, state.sites["susceptibility"].mean(), variances(scale).mean() ** 0.5

    return lax.map(of_draw, random.fold_in(key, np.arange(ELBO_DRAWS)))


def judge(figures: Float[np.ndarray, "models draws starts 3"], levelled: bool) -> InfluenceTest:
    """From draws of the ELBO, the mean susceptibility and the noise. The models share their starts."""
    means, errors = figures.mean(axis=1), figures[..., 0].std(axis=1) / np.sqrt(figures.shape[1])
    best_starts = np.arange(len(means)), means[..., 0].argmax(axis=1)
    elbo, susceptibility, noise = means[best_starts].T
    leader = int(elbo.argmax())
    # A lead that one start has and another lacks comes from the optimiser, not from the data.
    least = (means[leader, :, 0] - means[..., 0] - 2 * np.hypot(errors[leader], errors)).min(axis=1)
    least[leader] = 0
    columns = elbo, errors[best_starts], elbo[leader] - elbo, least, least > LEAST_GAP, susceptibility, noise
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), pd.Index(list(RIVALS), name="influence"))
    influence, verdict = _verdict(table)
    if not levelled:
        verdict += " A fit stopped while its ELBO was still rising, so try more steps before relying on this."
    return InfluenceTest(verdict, influence, table)


def _verdict(table: pd.DataFrame) -> tuple[bool | None, str]:
    left = [RIVALS[name] for name in table.index[~table["ruled_out"]]]
    beaten = " and ".join(
        f"{RIVALS[str(name)]} by {gap:,.0f}" for name, gap in table["gap"][table["ruled_out"]].items()
    )
    if table["ruled_out"]["neighbours"]:
        best = RIVALS[str(table["elbo"].idxmax())]
        return False, (
            f"There is no sign of influence: {best} beats {beaten} nats. Do not read the susceptibilities as influence."
        )
    if len(left) == 1:
        return True, (
            f"The data favours influence: {left[0]} beats {beaten} nats. That is a fit of the model, not proof of "
            "a cause: something that moves linked nodes together would look the same."
        )
    ruled_out = f" The best of them beats {beaten} nats." if beaten else ""
    return None, (
        f"The data cannot tell {left[0]} from {' or from '.join(left[1:])}.{ruled_out} "
        "Do not read the susceptibilities as influence; more nodes or snapshots may settle it."
    )
