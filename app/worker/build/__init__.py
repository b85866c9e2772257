"""Compiling a kernel, through a cache."""
