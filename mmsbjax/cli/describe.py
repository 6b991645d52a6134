"""`mmsbjax describe`."""

from mmsbjax.cli.options import EdgeFile, reads_edges


@reads_edges
def describe(edges: EdgeFile) -> None:
    """Show what is read from a file, and what is dropped."""
    print(edges.read_quietly().describe())
