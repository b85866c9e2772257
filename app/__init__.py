"""The kverify service."""
