"""From factors and the links seen so far to the probability of a pair."""
