"""A result for people to explore: as one self-contained page, and as a file for Gephi."""

from mmsbjax.report.gephi import write_gexf
from mmsbjax.report.page import render

__all__ = ["render", "write_gexf"]
