"""Jobs and their results, in SQL."""
