"""Suites as plain data. The client uses this too, so it imports nothing heavy and nothing that needs Linux."""
