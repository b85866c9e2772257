"""References that are written in PyTorch, in their confined process. Only their fork server imports this."""
