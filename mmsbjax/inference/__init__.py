"""Samplers and optimisers. They see arrays only: no labels and no files."""
