"""CUDA and PyTorch extensions, as the worker sees them. `nvcc` and `runtimes` do the confined work."""
