"""What a link's reverse says about it, in a static network."""

import numpy as np
from scipy.optimize import minimize_scalar

from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import key_ends
from mmsbjax.prediction.cases import PairFunction, Probabilities

EDGE = 1e-12
FITTED_LINKS = 50_000
LOG_ODDS_SCALE = 3.0  # of a weak normal prior, which keeps a handful of links from giving certainty


def fit_odds_ratio(observed: Observed, model: PairFunction) -> float:
    """The odds ratio between a pair's two directions under which the links' reverses are likeliest."""
    if not observed.has_reverses:
        return 1.0
    source, target = key_ends(observed.links[:: len(observed.links) // FITTED_LINKS + 1])
    known = ~observed.is_unobserved(target, source)
    source, target = source[known], target[known]
    returned, forward, backward = observed.is_linked(target, source), model(source, target), model(target, source)

    def cost(log_ratio: float) -> float:
        chance = np.clip(given_reverse(np.exp(log_ratio), backward, forward, True), EDGE, 1 - EDGE)
        return (log_ratio / LOG_ODDS_SCALE) ** 2 / 2 - np.log(np.where(returned, chance, 1 - chance)).sum()

    return float(np.exp(minimize_scalar(cost, bounds=(-12, 16), options={"xatol": 1e-3}).x))


def given_reverse(
    ratio: float, own: Probabilities, reverse: Probabilities, returned: np.ndarray | bool
) -> Probabilities:
    """The probability of a link, given whether its reverse exists, under Plackett's joint distribution."""
    own, reverse = np.clip(own, EDGE, 1 - 1e-7), np.clip(reverse, EDGE, 1 - 1e-7)
    level = 1 + (ratio - 1) * (own + reverse)
    both = 2 * ratio * own * reverse / (level + np.sqrt(level**2 - 4 * ratio * (ratio - 1) * own * reverse))
    return np.clip(np.where(returned, both / reverse, (own - both) / (1 - reverse)), 0, 1)
