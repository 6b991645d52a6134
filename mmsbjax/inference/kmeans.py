"""k-means with greedy k-means++ seeding. The restarts run together, so that each step is one matrix product."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

MAX_SAMPLED_POINTS = 20_000
NUM_CANDIDATES = 5  # for each centre
MAX_LLOYD_STEPS = 12
MIN_MOVED_FRACTION = 0.005  # of the points, in a step that is worth another

type Points = Float[np.ndarray, "points dimensions"]


def cluster_points(
    rng: np.random.Generator, points: Points, num_clusters: int, num_restarts: int
) -> Int[np.ndarray, "points"]:
    """The cluster of each point, whose length must be at most 1. The centres are fitted to a sample."""
    is_sampled = len(points) > MAX_SAMPLED_POINTS
    sample = points[rng.choice(len(points), MAX_SAMPLED_POINTS, replace=False)] if is_sampled else points
    fits = [_run_lloyd(sample, centres) for centres in _seed_centres(rng, sample, num_clusters, num_restarts)]
    return _compute_distances(points, min(fits, key=lambda fit: fit[1])[0]).argmin(axis=1)


def _compute_distances(points: Points, centres: Points) -> Float[np.ndarray, "points centres"]:
    """Squared distances, less each point's own squared length."""
    distances = points @ (-2 * centres.T)
    distances += (centres**2).sum(axis=1)
    return distances


def _seed_centres(
    rng: np.random.Generator, points: Points, num_clusters: int, num_restarts: int
) -> Float[np.ndarray, "restarts centres dimensions"]:
    """Of a few points drawn by their squared distance from the centres so far, keep the most useful."""
    lengths, restart = (points**2).sum(axis=1, keepdims=True), np.arange(num_restarts)
    # With these columns added, one product gives the squared distances.
    left = np.hstack([-2 * points, np.ones_like(lengths), lengths + np.float32(1e-6)])
    right = np.hstack([points, lengths, np.ones_like(lengths)]).T.copy()
    nearest, chosen = np.full((num_restarts, len(points)), 4, np.float32), []
    for uniforms in rng.random((num_clusters, num_restarts, NUM_CANDIDATES)):
        cdfs = nearest.cumsum(axis=1)
        candidates = np.array(
            [cdf.searchsorted((u * cdf[-1]).astype(cdf.dtype)) for cdf, u in zip(cdfs, uniforms, strict=True)]
        )
        distances = (left[candidates.ravel()] @ right).reshape(num_restarts, NUM_CANDIDATES, -1)
        best = np.minimum(distances, nearest[:, None], out=distances).sum(axis=2).argmin(axis=1)
        nearest = distances[restart, best].clip(min=1e-9)
        chosen.append(candidates[restart, best])
    return points[np.transpose(chosen)]


def _run_lloyd(points: Points, centres: Points) -> tuple[Points, float]:
    """The centres, and a cost that compares them with others on these points."""
    index, labels = np.arange(len(points) + 1, dtype=np.int32), np.full(len(points), -1)
    for _ in range(MAX_LLOYD_STEPS):
        distances = _compute_distances(points, centres)
        previous, labels = labels, distances.argmin(axis=1)
        indicator = sp.csc_array(
            (np.ones(len(points), np.float32), labels.astype(np.int32), index), (len(centres), len(points))
        )
        sizes = np.bincount(labels, minlength=len(centres)).astype(np.float32)
        centres = (indicator @ points + 1e-3 * centres) / (sizes[:, None] + 1e-3)
        if (labels != previous).mean() < MIN_MOVED_FRACTION:
            break
    return centres, float(distances[index[:-1], labels].sum())
