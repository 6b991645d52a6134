"""Adam on a noisy ELBO, from several starts at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float

from mmsbjax.errors import InferenceError
from mmsbjax.inference.runtime.devices import fetch
from mmsbjax.inference.runtime.replicas import count_replicas, map_replicas
from mmsbjax.numerics import random
from mmsbjax.numerics.random import Key, derive_keys
from mmsbjax.progress import progress_bar

STEPS_PER_PIECE = 50
ANNEALED_SHARE = 0.3
LEVEL = 2e-4  # the relative rise of the ELBO, a piece, under which it has levelled off

ADAM = optax.scale_by_adam(b2=0.99)

type Loss = Callable[..., Float[Array, ""]]  # (key, parameters, *shared) -> an estimate of the negative ELBO


class Optimum(NamedTuple):
    parameters: Any  # stacked by start
    elbo: Float[np.ndarray, "starts steps"]
    levelled_off: bool

    def scores(self) -> Float[np.ndarray, "starts"]:
        return self.elbo[:, -STEPS_PER_PIECE:].mean(axis=1)


def optimise(loss: Loss, guesses: Any, shared: tuple, steps: int, rate: float, seed: int, patience: int = 0) -> Optimum:
    """Minimise `loss` from each of the stacked `guesses`. The arrays in `shared` are its further arguments.

    The rate stays constant for at least `patience` steps, even if the ELBO looks level.
    """
    num_starts, states = (
        count_replicas(guesses),
        (guesses, jax.tree.map(_zeros, jax.eval_shape(jax.vmap(ADAM.init), guesses))),
    )
    annealed = max(int(ANNEALED_SHARE * steps), 1)
    end, levelled_off = steps, False
    elbo = np.empty((num_starts, 0))
    with progress_bar(steps, "SVI", "step") as bar:
        while (done := elbo.shape[1]) < end:
            length = min(STEPS_PER_PIECE, end - done)
            cooled = np.clip((done + np.arange(STEPS_PER_PIECE) - (end - annealed)) / annealed, 0, 1)
            rates = (rate * np.cos(np.pi * cooled / 2) ** 2).astype(np.float32)
            keys = derive_keys(num_starts, seed, 1, done)
            states, losses = map_replicas(_descend, (keys, states), (rates, np.int32(length), shared), (loss,))
            elbo = np.hstack([elbo, -fetch(losses)[:, :length]])
            if not np.isfinite(elbo[:, -length:]).all():
                raise InferenceError(
                    f"SVI's ELBO was not finite by step {done + length}. Lower learning_rate, or check that the "
                    "model gives memberships on the simplex, and blocks that are probabilities or positive rates."
                )
            if end == steps and patience <= done + length <= steps - annealed and _is_level(elbo):
                end, levelled_off = done + length + annealed, True
            bar.update(length)
    return Optimum(states[0], elbo, levelled_off)


def _is_level(elbo: Float[np.ndarray, "starts steps"]) -> bool:
    if elbo.shape[1] < 6 * STEPS_PER_PIECE:
        return False
    earlier, later = elbo[:, -4 * STEPS_PER_PIECE :].reshape(len(elbo), 2, -1).mean(axis=2).T
    return bool((later - earlier < 2 * LEVEL * np.abs(later)).all())


def _descend(loss: Loss, key: Key, member: Any, rates: Array, length: Array, shared: tuple) -> tuple[Any, Array]:
    def step(index: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        (parameters, moments), losses = carry
        value, gradient = jax.value_and_grad(loss, 1)(random.fold_in(key, index), parameters, *shared)
        direction, moments = ADAM.update(gradient, moments)
        parameters = jax.tree.map(lambda part, change: part - rates[index] * change, parameters, direction)
        return (parameters, moments), losses.at[index].set(value)

    return lax.fori_loop(0, length, step, (member, jnp.zeros(len(rates))))


def _zeros(part: Any) -> np.ndarray:
    return np.zeros(part.shape, part.dtype)
