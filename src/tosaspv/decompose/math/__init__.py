"""Arithmetic, logic, reductions and products, for every element type."""
