"""Faults that take more than one access to see."""
