"""Getting stored jobs to workers."""
