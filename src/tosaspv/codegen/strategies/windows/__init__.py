"""Strategies for windows that keep the channels apart: pooling and depthwise convolution."""
