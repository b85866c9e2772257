"""The HTTP contract, as pydantic models. Results are in `kverify.results`, which callers import too."""
