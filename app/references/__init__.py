"""Running a request's own reference, confined. `confined` is the worker's side, and `host` the other."""
