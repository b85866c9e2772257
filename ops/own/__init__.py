"""A reference that comes with no declaration, so that its outputs and its layout have to be found by running it."""
