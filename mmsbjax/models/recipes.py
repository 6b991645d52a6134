"""A model as plain data: class names and named arguments, never positions or code."""

from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from mmsbjax.field_keys import FieldKeys
from mmsbjax.models import priors
from mmsbjax.models.base import Model, constructor_of
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB
from mmsbjax.models.mmsb import MMSB

# By saved name. Those of this library are spelled out, since they are the file format.
CLASSES: dict[str, type] = {
    kind.__name__: kind
    for module in (constraints, transforms, dist)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, dist.Distribution | transforms.Transform | constraints.Constraint)
} | {
    "DegreeCorrectedMMSB": DegreeCorrectedMMSB,
    "MMSB": MMSB,
    "Assortative": priors.Assortative,
    "LogisticNormal": priors.LogisticNormal,
}
SAVED_NAMES = {kind: name for name, kind in CLASSES.items()}
SIGNATURE_KEYS: dict[type, FieldKeys] = {
    DegreeCorrectedMMSB: FieldKeys(groups="groups", weighted="weighted"),
    MMSB: FieldKeys(groups="groups", sparsity="sparsity", estimates_psi="estimates_psi"),
}
KEPT_AS = {"base_distribution": "base_dist"}  # arguments that NumPyro keeps under another name


class NoRecipe(Exception):
    """The object is of the user's own class, or does not keep the arguments that made it."""


def recipe(value: Any) -> Any:
    """What `rebuild` needs to make a model or a distribution again."""
    if value is None or isinstance(value, str | int | float | np.generic):
        return value
    if hasattr(value, "__array__"):
        return np.asarray(value)
    if isinstance(value, tuple | list):
        return [recipe(item) for item in value]
    if type(value) is dist.BetaProportion:  # it keeps its mean only as a rounded quotient
        value = dist.Beta(value.concentration1, value.concentration0)
    if type(value) not in SAVED_NAMES:
        raise NoRecipe(type(value).__name__)
    arguments = getattr(value, "arguments", None) or _attributes(value)
    return {"class": SAVED_NAMES[type(value)], "arguments": {name: recipe(item) for name, item in arguments.items()}}


def recipe_or_none(model: Model) -> Any:
    try:
        return recipe(model)
    except NoRecipe:
        return None


def get_signature(model: Model) -> dict[str, Any]:
    """The class and the settings other than priors, as a saved filter has them. Empty for a class that none has."""
    if type(model) not in SIGNATURE_KEYS:
        return {}
    settings = SIGNATURE_KEYS[type(model)].serialize(model)
    return {"class": SAVED_NAMES[type(model)]} | {key: recipe(value) for key, value in settings.items()}


def could_describe(saved: Any, model: Model) -> bool:
    """Whether `model` may be the one that gave `saved`. Priors of the user's own classes cannot be compared."""
    given = recipe_or_none(model)
    if saved is None or given is None:
        return saved is given
    # Both are rebuilt, so that a default and the same value spelled out compare equal.
    left, right = (jax.tree.leaves(rebuild(each)) for each in (saved, given))
    return len(left) == len(right) and all(map(np.allclose, left, right, strict=True))


def rebuild(value: Any) -> Any:
    if isinstance(value, list):
        items = [rebuild(item) for item in value]
        return tuple(items) if all(isinstance(item, int) for item in items) else items  # shapes are tuples
    if isinstance(value, dict):
        return CLASSES[value["class"]](**{name: rebuild(item) for name, item in value["arguments"].items()})
    return value


def _attributes(value: Any) -> dict[str, Any]:
    if type(value).__init__ is object.__init__:
        return {}
    names = [name for name in constructor_of(type(value)).parameters if name not in ("self", "validate_args")]
    if not all(hasattr(value, KEPT_AS.get(name, name)) for name in names):
        raise NoRecipe(type(value).__name__)
    return {name: getattr(value, KEPT_AS.get(name, name)) for name in names}
