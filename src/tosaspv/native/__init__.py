"""A model as a C library: the fixed sources in `c/`, tables for them, and a file of weights."""
