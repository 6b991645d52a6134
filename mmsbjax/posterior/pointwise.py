"""The log-likelihood of single pairs under each draw, which is what cross-validation needs."""

import numpy as np
from jaxtyping import Bool, Float

from mmsbjax.errors import InputError, require_memory
from mmsbjax.models.factors import Factors
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Nodes, pair_keys


def require_room(factors: Factors, pairs: int) -> None:
    draws = int(np.prod(factors.blocks.shape[:-2]))
    what = f"The log-likelihood of {pairs:,} pairs under {draws:,} draws"
    require_memory((16 * draws + 64) * pairs, what, "Pass a random sample of the pairs.")


def observations(observed: Observed, source: Nodes, target: Nodes) -> tuple[Nodes, Nodes]:
    """The pairs, less self-pairs, unobserved pairs and repeats: the likelihood has no term for those."""
    first = np.sort(np.unique(pair_keys(source, target, observed.directed), return_index=True)[1])
    kept = first[((source != target) & ~observed.is_unobserved(source, target))[first]]
    if not len(kept):
        raise InputError(
            "log_likelihood holds no observed pair of two different nodes. For pairs that were held out, use predict."
        )
    return source[kept], target[kept]


def log_likelihoods(
    factors: Factors, source: Nodes, target: Nodes, linked: Bool[np.ndarray, "pairs"]
) -> Float[np.ndarray, "members draws pairs"]:
    require_room(factors, len(source))
    found = np.empty((*factors.blocks.shape[:-2], len(source)))
    for index in np.ndindex(found.shape[:-1]):
        rate = factors[index].rates(source, target)
        found[index] = factors.link.log_absent(rate) + linked * factors.link.log_odds(rate)
    return found
