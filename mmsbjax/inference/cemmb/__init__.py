"""SVI and NUTS for the co-evolving model."""
