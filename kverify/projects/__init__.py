"""Collecting the files that a source leads to, and no others. The command, suites and Python calls all use this."""
