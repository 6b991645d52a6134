"""Scores of predicted probabilities on weighted pairs."""

import numpy as np
from jaxtyping import Float

from mmsbjax.prediction.cases import Cases, Probabilities

# One confident miss must not make a score infinite. The floor is far below the density of any network that fits.
LEAST_PROBABILITY = 1e-12


def log_likelihoods(cases: Cases, probability: Probabilities) -> Float[np.ndarray, "pairs"]:
    probability = np.asarray(probability, float)
    return np.log(np.maximum(np.where(cases.linked, probability, 1 - probability), LEAST_PROBABILITY))


def score(cases: Cases, probability: Probabilities) -> dict[str, float]:
    """The mean log-likelihood, AUC and average precision. A score that the cases leave undefined is NaN."""
    mean = np.average(log_likelihoods(cases, probability), weights=cases.weight) if len(probability) else np.nan
    return {"log_likelihood": float(mean)} | ranking_scores(cases, probability)


def ranking_scores(cases: Cases, ranking: Float[np.ndarray, "pairs"]) -> dict[str, float]:
    if cases.linked.all() or not cases.linked.any():
        return {"auc": np.nan, "average_precision": np.nan}
    _, level = np.unique(-ranking.astype(float), return_inverse=True)  # tied pairs share a level, the likeliest first
    hits, misses = (np.bincount(level, cases.weight * kind) for kind in (cases.linked, ~cases.linked))
    found = hits.cumsum()
    return {
        "auc": float(misses @ (found - hits / 2) / (found[-1] * misses.sum())),
        "average_precision": float(hits @ (found / (found + misses.cumsum())) / found[-1]),
    }
