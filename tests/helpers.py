"""Small networks with a known answer."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import mmsbjax as mx
from mmsbjax.inference.members import Member
from mmsbjax.inference.pooling import Standing, pool_members
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.models.factors import Factors


def network_of(pairs, **options):
    return mx.Network.from_pandas(pd.DataFrame(list(pairs), columns=["source", "target"]), **options)


def planted(groups, chances, seed, directed=True):
    """A stochastic blockmodel in which node i is in `groups[i]`."""
    linked = np.random.default_rng(seed).random((len(groups),) * 2) < np.asarray(chances)[groups][:, groups]
    pairs = np.argwhere(linked if directed else np.triu(linked))
    return network_of(pairs, directed=directed, nodes=range(len(groups)))


def accuracy(memberships, groups):
    """The share of nodes whose main group is the planted one, under the best matching of labels."""
    table = pd.crosstab(memberships.loc[range(len(groups))].to_numpy().argmax(axis=1), groups).to_numpy()
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(groups)


def all_pairs(nodes):
    return [(p, q) for p in nodes for q in nodes if p != q]


def pool_of(memberships, blocks):
    """The result of a made-up method with one member, which found exactly these parameters."""
    run = Run("SVI", MemberKind.START, "steps", 1, levelled_off=True)
    return pool_members(
        run,
        [Member(Factors.of_memberships(memberships, blocks))],
        Standing.by_fit(np.zeros(1), 1),
        np.ones(len(memberships), bool),
    )
