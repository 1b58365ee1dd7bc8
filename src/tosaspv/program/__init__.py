"""What a runtime is given, as plain data."""
