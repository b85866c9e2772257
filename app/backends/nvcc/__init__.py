"""Building CUDA that has host code, and PyTorch extensions. All of it runs in a build's confined process."""
