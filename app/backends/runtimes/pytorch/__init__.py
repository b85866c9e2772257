"""Calls a PyTorch function or module in the kernel's process. `loader` leads, and the other modules serve it."""
