"""One module a language: it builds a kernel and says how to launch it, and nothing else."""
