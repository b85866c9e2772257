"""What callers touch. Importing it claims no other name, so their own packages may be called `app` or `ops`."""
