"""Held-out scores, and the choice of the number of groups."""

from mmsbjax.evaluation.protocol import evaluate
from mmsbjax.evaluation.selection import GroupChoice, select_groups
from mmsbjax.evaluation.summary import rate_of_increase, summarize

__all__ = ["GroupChoice", "evaluate", "rate_of_increase", "select_groups", "summarize"]
