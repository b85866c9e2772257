"""Running a request's own reference, confined. The worker's side starts at `confined`, and the other at `host`."""
