"""The limits of the A100 that the virtual GPU stands for."""

MEMORY_BYTES = 40 << 30
MULTIPROCESSORS = 108
RESIDENT_THREADS, RESIDENT_BLOCKS = 2048, 32
"""Of one multiprocessor."""
BLOCK_THREADS = 1024
LARGEST_BLOCK = (1024, 1024, 64)
LARGEST_GRID = (2**31 - 1, 65535, 65535)
LOCAL_BYTES = 512 << 10
DEFAULT_SHARED_BYTES, SHARED_BYTES = 48 << 10, 163 << 10
"""A block gets more than the first only as dynamic shared memory, and only if its host asks."""
