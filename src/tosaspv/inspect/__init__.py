"""Finding out why: summaries, pictures, comparisons and timings of graphs."""
