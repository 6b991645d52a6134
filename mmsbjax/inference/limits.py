"""Sizes that no method takes, because they would run for hours to no purpose."""

from mmsbjax.errors import InputError

SPARE_GROUPS = 128  # a small network bears this many, so that one number can serve a stream from its quiet start
MOST_PAIRWISE_NODES = 30_000
MOST_CHOSEN_GROUPS = 128
MOST_WORK = 3.2e8  # links times groups


def affordable_groups(links: int) -> float:
    """The most groups that are counted or tried unasked, which bounds the cost on a huge network."""
    return min(MOST_CHOSEN_GROUPS, max(MOST_WORK / links, 8))


def require_groups_for(groups: int, nodes: int, cure: str = "Use fewer groups.") -> None:
    if groups > max(nodes, SPARE_GROUPS):
        raise InputError(
            f"{groups:,} groups are too many for {nodes:,} nodes: above {SPARE_GROUPS} groups, there must be a node "
            f"for each. {cure}"
        )


def require_few_pairs(nodes: int) -> None:
    """For a model with the Bernoulli likelihood."""
    if nodes > MOST_PAIRWISE_NODES:
        raise InputError(
            f"This model visits every pair of nodes, so it takes at most {MOST_PAIRWISE_NODES:,} nodes, and there are "
            f"{nodes:,}. Use a degree-corrected model, whose cost grows with the links, or a part of the network."
        )


def require_size(groups: int, nodes: int, pairwise: bool) -> None:
    require_groups_for(groups, nodes)
    if pairwise:
        require_few_pairs(nodes)
