"""From a request to what a worker runs. Whatever is wrong with a request is found here, before it is queued."""
