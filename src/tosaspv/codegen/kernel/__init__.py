"""The shader of one group: how it reads, computes and stores elements."""
