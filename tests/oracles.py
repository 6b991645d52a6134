"""Reference answers for tiny networks, computed densely in float64 with none of the package's code."""

from itertools import product

import numpy as np
from scipy.special import gammaln, roots_jacobi

# Some 400 comparisons at this many standard errors give a false alarm in about one run of 300, were seeds to change.
Z_LIMIT = 4.5


def assert_centred(differences, extra_error=0.0):
    """Each column of independent rows has mean zero, within Monte Carlo error."""
    differences = np.asarray(differences, float).reshape(len(differences), -1)
    error = np.sqrt(differences.var(axis=0) / len(differences) + extra_error**2) + 1e-7
    z = differences.mean(axis=0) / error
    assert np.abs(z).max() < Z_LIMIT, np.round(z, 1)


def poisson_rates(memberships, sending, receiving, blocks, directed):
    """Every pair's rate at unit exposure, for a batch of parameters."""
    senders, receivers = (
        memberships * (activity[..., None].astype(float) + 1e-50) for activity in (sending, receiving)
    )
    senders, receivers = (part / part.sum(axis=-2, keepdims=True) for part in (senders, receivers))
    rates = senders @ blocks @ receivers.mT
    return rates if directed else rates + rates.mT


def observed_pairs(nodes, directed, unobserved=()):
    return [
        (p, q)
        for p, q in product(range(nodes), repeat=2)
        if (p != q if directed else p < q) and (p, q) not in unobserved
    ]


def enumerate_roles(nodes, links, directed, alpha, psi, sparsity, unobserved=()):
    """The Bernoulli model with two groups, summed over every assignment of roles.

    Returns the evidence, and the posterior means of the memberships and of the blocks. `psi` is linked, then absent.
    """
    pairs = observed_pairs(nodes, directed, unobserved)
    roles = np.array(list(product(range(2), repeat=2 * len(pairs)))).reshape(-1, len(pairs), 2)
    every = np.arange(len(roles))
    counts, blocks = np.zeros((len(roles), nodes, 2)), np.zeros((len(roles), 2, 2, 2), int)
    for index, pair in enumerate(pairs):
        first, second = (roles[:, index] if directed else np.sort(roles[:, index])).T
        blocks[every, int(pair not in links), first, second] += 1
        for end, node in enumerate(pair):
            counts[every, node, roles[:, index, end]] += 1
    shapes = alpha + counts
    weight = np.exp(
        (gammaln(shapes) - gammaln(alpha)).sum(axis=(1, 2))
        - (gammaln(shapes.sum(axis=2)) - gammaln(alpha.sum())).sum(1)
    )
    block_means = np.zeros((len(roles), 2, 2))
    for g, h in product(range(2), repeat=2):
        points, masses = roots_jacobi(12, psi[1][g, h] - 1, psi[0][g, h] - 1)  # exact for these polynomials
        values = (points + 1) / 2
        chance = (1 - sparsity) * values
        terms = masses / masses.sum() * chance ** blocks[:, 0, g, h, None] * (1 - chance) ** blocks[:, 1, g, h, None]
        weight *= terms.sum(axis=1)
        block_means[:, g, h] = terms @ values / terms.sum(axis=1)
    posterior = weight / weight.sum()
    memberships = np.tensordot(posterior, shapes / shapes.sum(axis=2, keepdims=True), 1)
    return weight.sum(), memberships, np.tensordot(posterior, block_means, 1)
