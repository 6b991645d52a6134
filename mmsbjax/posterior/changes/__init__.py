"""Which nodes have changed groups: a permutation test of each one's partners, at a false discovery rate."""

from mmsbjax.posterior.changes.partners import recent_intervals
from mmsbjax.posterior.changes.table import DEFAULT_FDR, DEFAULT_LOOKBACK, find_changes, no_changes, require_fdr

__all__ = ["DEFAULT_FDR", "DEFAULT_LOOKBACK", "find_changes", "no_changes", "recent_intervals", "require_fdr"]
