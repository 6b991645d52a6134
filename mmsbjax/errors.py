"""The errors that users are meant to read, and the checks that refuse bad settings and hopeless work early."""

import math
from numbers import Integral, Real

from mmsbjax import memory

BYTES_PER_BLOCK = 150  # what a default fit holds for each pair of groups


class InputError(ValueError):
    """The data, a setting or a saved file cannot be used. The message names the cause and the cure."""


class InferenceError(RuntimeError):
    """A method broke down numerically. The message names where, and the setting to change."""


def require_memory(size: float, what: str, alternative: str) -> None:
    """Refuse `what` if its `size` in bytes is more than the machine has, or than a container or a job may use."""
    require_within(memory.host_limit(), size, what, alternative)


def require_within(limit: memory.Limit | None, size: float, what: str, alternative: str) -> None:
    if limit and size > limit.size:
        raise InputError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and {limit.holder} {limit.size / 1e9:,.1f} GB. "
            f"{alternative}"
        )


def require_groups(value: object, least: int = 1) -> int:
    """Return a number of groups, or refuse it before any prior of that size is built."""
    groups = require_count(value, "groups", least)
    require_memory(BYTES_PER_BLOCK * groups**2, f"A model of {groups:,} groups", "Use fewer groups.")
    return groups


def require_count(value: object, name: str, least: int = 1) -> int:
    """Return a setting as an integer, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def require_positive(value: object, name: str) -> float:
    """Return a setting as a float, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)
