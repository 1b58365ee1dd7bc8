"""The order of the kernels, and the memory that they use."""
