"""Runs and generates one-operator cases in the format of Arm's TOSA test generator."""
