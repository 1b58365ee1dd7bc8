"""The folding rules for TOSA's own operators, by family."""
