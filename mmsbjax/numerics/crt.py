"""The Chinese restaurant table (CRT) distribution: the Poisson events behind a negative binomial count.

Customer i + 1 opens a new table with probability `concentration / (concentration + i)` (Zhou and Carin, 2015).
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from mmsbjax.numerics.arrays import gather
from mmsbjax.numerics.random import Key, PoissonPoints, for_poisson_points

MIN_CONCENTRATION = 1e-30


def for_additional_tables[Carry](
    key: Key,
    concentration: Float[Array, "processes items"],
    num_customers: Float[Array, "processes items"],
    batch_size: int,
    body: Callable[[Key, PoissonPoints, Carry], Carry],
    carry: Carry,
) -> Carry:
    """As `for_poisson_points`, with a point for each table but an item's first.

    An item with no customer has a Poisson number instead, with its concentration as the mean.

    The cost follows the tables, not the customers. Customer i + 1 opens one if a unit-rate process has a point in an
    interval of length `log(1 + concentration / i)`. Each such interval lies in a slightly longer cell, whose bounds
    have a closed form, and the cells of all items are consecutive.
    """
    concentration = jnp.maximum(concentration, MIN_CONCENTRATION)
    # The largest shift for which the midpoint rule shows that every cell is long enough.
    shifts = concentration / jnp.log1p(concentration) - 0.5
    lengths = concentration * jnp.where(num_customers > 0, jnp.log1p(jnp.maximum(num_customers - 1, 0) / shifts), 1)

    def thin_points(key: Key, points: PoissonPoints, carry: Carry) -> Carry:
        theta, shift, count = (gather(part.ravel(), points.item) for part in (concentration, shifts, num_customers))
        position = shift * jnp.expm1(jnp.maximum(points.offset, 0) / theta)
        cell = jnp.floor(position)  # that of customer `cell + 2`
        depth = theta * jnp.log1p((position - cell) / (cell + shift))  # from the start of the cell
        opens_table = (depth < points.gap) & (depth < jnp.log1p(theta / (cell + 1))) & (cell + 1 < count)
        return body(key, points._replace(is_valid=points.is_valid & (opens_table | (count == 0))), carry)

    return for_poisson_points(
        key, jnp.where(concentration > MIN_CONCENTRATION, lengths, 0), batch_size, thin_points, carry
    )


def compute_log_nb_coefficient(concentration: Any, customers: Any) -> Any:
    """The negative binomial's coefficient, `Gamma(concentration + customers) / Gamma(concentration) / customers!`.

    Customers are 1 or more. A difference of log-gammas would lose everything to rounding when either is large, so both
    are raised by two and Stirling's series is summed with the large terms cancelled. NumPy and JAX arrays both serve.
    """
    xp: Any = concentration.__array_namespace__()
    first, second = concentration + 2, customers + 2
    both = first + second

    def compute_remainder(value: Any) -> Any:
        inverse = 1 / value
        return inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))

    raised = (first - 0.5) * xp.log1p(second / first) + (second - 0.5) * xp.log1p(first / second)
    raised += compute_remainder(both) - compute_remainder(first) - compute_remainder(second) - math.log(math.tau) / 2
    lowered = (concentration / (both - 4)) * ((first - 1) / (both - 3)) * ((second - 1) / (both - 2))
    return raised + xp.log(lowered * xp.sqrt(both) / (both - 1))
