"""A stand-in for NVIDIA's runtime library, through which compiled host code drives the virtual GPU.

`shim.c` is linked into that code in the library's place, and hands every call to `calls.py`.
"""
