"""Calibration, and float graphs to integer or f16 ones."""
