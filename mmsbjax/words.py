"""Phrases that messages, summaries and the report share."""

from math import floor, log10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def score_text(score: float) -> str:
    """Three decimals, or two digits of a smaller score, such as a large, sparse network's average precision."""
    return f"{score:.{1 - floor(log10(score)) if 0 < score < 0.01 else 3}f}"
