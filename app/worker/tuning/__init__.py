"""Trying many candidates of one kernel."""
