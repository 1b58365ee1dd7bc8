"""Replacing what a target lacks, or TOSA 1.0 itself, by an equivalent that it has."""
