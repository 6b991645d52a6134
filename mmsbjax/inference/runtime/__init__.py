"""The drivers of the kernels: devices, compilation, costs, and the chains of a fit."""
