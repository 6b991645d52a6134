"""Random draws and array plumbing for the hand-written kernels."""
