"""Arithmetic on integers that stand for real numbers.

Everything here is signed. An unsigned tensor takes part with its top bit flipped, and with its
zero point lowered to match.
"""
