"""The number of groups, without a fit: the singular values that stand out from those of the same links shuffled."""

import numpy as np
from jaxtyping import Float

from mmsbjax.inference.initialization import add_transpose, get_edge_events
from mmsbjax.inference.limits import affordable_groups
from mmsbjax.inference.spectral import (
    MIN_SPARE_VECTORS,
    Entries,
    RegularizedMatrix,
    compute_inner_products,
    iterate_subspace,
)
from mmsbjax.models.links import LinkData
from mmsbjax.network.pairs import Nodes, find, pair_keys
from mmsbjax.numerics.arrays import pad
from mmsbjax.threads import map_on_threads

MARGIN = 0.03  # by which a value must pass the shuffled one
# A small network's values vary more, so it is shuffled until so many links have been. Its leading values together, and
# then each of them, must pass by so many standard deviations too.
SHUFFLED_LINKS, MOST_SHUFFLES, TOGETHER, EACH = 2e4, 40, 3.0, 2.0
SWAP_ROUNDS, UNMOVED = 30, 0.02
DENSE_NODES, ROUNDS = 300, 8
ALIKE_LINKS = 32
# Sparse, clustered networks show hundreds of small groups, so a cap that grows with the links starts here.
FEWEST_CAPPED = 16
FIRST_COUNT = 32

type Values = Float[np.ndarray, "ranks"]


def spectral_count(data: LinkData) -> int:
    """It is the same for any seed: the shuffles are part of the rule."""
    num_edges = len(data.source)
    observed = _drop_isolated(Entries(data.source, data.target, get_edge_events(data)), data)
    max_count = int(
        min(max(np.sqrt(num_edges) / 3, FEWEST_CAPPED), affordable_groups(num_edges), min(observed[1]) // 2)
    )
    if max_count < 2:
        return 1

    seeds = range(int(np.clip(SHUFFLED_LINKS / num_edges, 1, MOST_SHUFFLES)))

    def build_matrix(seed: int | None) -> RegularizedMatrix:
        entries = observed if seed is None else _drop_isolated(_shuffle_edges(np.random.default_rng(seed), data), data)
        return RegularizedMatrix(*entries)

    matrices = map_on_threads(build_matrix, [*seeds, None])
    if matrices[-1].is_on_device and max_count > 2 * FIRST_COUNT:
        # The cost grows with the values, so a large network that has few groups is spared the rest.
        count = _count_significant_values(matrices, FIRST_COUNT)
        if count <= FIRST_COUNT - MIN_SPARE_VECTORS:
            return count
    return _count_significant_values(matrices, max_count)


def _count_significant_values(matrices: list[RegularizedMatrix], max_count: int) -> int:
    """The last of `matrices` is the observed one. The first singular value is the degrees' own, and always counts."""
    spectra = np.array(map_on_threads(lambda matrix: _compute_singular_values(matrix, max_count), matrices))[:, 1:]
    values, null_values = spectra[-1], spectra[:-1]
    baseline = null_values.mean(axis=0)
    excess = values - baseline - np.maximum(MARGIN * baseline, EACH * null_values.std(axis=0))
    num_leading = int(np.r_[0, excess].cumsum().argmax())  # not the first to fail: hubs can raise one shuffled value
    is_significant = (values - baseline).cumsum() > TOGETHER * null_values.cumsum(axis=1).std(axis=0)
    return 1 + num_leading * bool(is_significant[:num_leading].any())


def _drop_isolated(entries: Entries, data: LinkData) -> tuple[Entries, tuple[int, int]]:
    """The adjacency matrix without its empty rows and columns, and its shape. It is at least as tall as it is wide."""
    entries = entries if data.directed else add_transpose(entries)
    rows, columns = (np.cumsum(np.bincount(node) > 0, dtype=np.int32) for node in entries[:2])
    entries = Entries(rows[entries.row] - 1, columns[entries.column] - 1, entries.value)
    shape = int(rows[-1]), int(columns[-1])
    return (entries, shape) if shape[0] >= shape[1] else (entries.transpose(), shape[::-1])


def _compute_singular_values(matrix: RegularizedMatrix, count: int) -> Values:
    """A large matrix gets a few rounds of subspace iteration, which leave its values and the shuffled ones low."""
    if matrix.shape[1] <= DENSE_NODES and not matrix.is_on_device:
        gram = matrix.multiply_gram(np.eye(matrix.shape[1], dtype=np.float32))
    else:
        image = matrix.multiply(
            iterate_subspace(matrix.sample_basis(np.random.default_rng(0), count), matrix.multiply_gram, ROUNDS)
        )
        gram = compute_inner_products(image, image)
    return np.sqrt(pad(np.linalg.eigvalsh(gram)[::-1][:count].clip(0), count))


def _shuffle_edges(random: np.random.Generator, data: LinkData) -> Entries:
    """Pairs of links swap ends, where that makes no repeat and no loop, so every node keeps its degrees."""
    source, target, unmoved = data.source.copy(), data.target.copy(), np.ones(len(data.source), bool)
    if not data.directed:
        source, target = np.where(random.random(len(source)) < 0.5, [source, target], [target, source])
    for _ in range(SWAP_ROUNDS):
        couples = random.permutation(len(source))[: len(source) // 2 * 2].reshape(2, -1)
        couples = couples[:, unmoved[couples].any(axis=0)]
        ends = source[couples].ravel(), target[couples[::-1]].ravel()
        wanted = pair_keys(*ends, data.directed)
        taken = np.sort(np.concatenate([pair_keys(source, target, data.directed), wanted]))
        free = (find(taken[1:][taken[1:] == taken[:-1]], wanted) < 0) & (ends[0] != ends[1])
        couples = couples[:, free.reshape(2, -1).all(axis=0)]
        target[couples], unmoved[couples] = target[couples[::-1]], False
        if unmoved.mean() <= UNMOVED:
            break
    events = get_edge_events(data)
    if data.weights is not None:
        events = _shuffled_events(random, data, source, target, events)
    return Entries(source, target, events)


def _shuffled_events(
    random: np.random.Generator, data: LinkData, source: Nodes, target: Nodes, events: Float[np.ndarray, "links"]
) -> Float[np.ndarray, "links"]:
    """Each node keeps the usual weight of its links, and what is left of the weights is dealt out at random."""
    ends, logs = (data.source, data.target), np.log(events)
    sums, links = (
        np.array([np.bincount(end, each, data.num_nodes) for end in ends]) for each in (logs - logs.mean(), None)
    )
    if not data.directed:
        sums, links = sums + sums[::-1], links + links[::-1]
    sending, receiving = sums / (links + 3)
    before, after = sending[data.source] + receiving[data.target], sending[source] + receiving[target]
    # Light links vary more, so each takes what is left of a link whose usual weight is much like its own.
    left = (logs - before)[np.argsort(before)]
    after[np.argsort(after)] += left[np.argsort(np.arange(len(left)) // ALIKE_LINKS + random.random(len(left)))]
    return np.exp(after, dtype=np.float32)
