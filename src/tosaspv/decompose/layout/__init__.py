"""Moving elements, by their places or by indices."""
