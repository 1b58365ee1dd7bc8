"""Strategies for sums of products: dense convolutions and MATMUL."""
