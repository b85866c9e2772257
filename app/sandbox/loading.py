"""Loading a shared library. `ctypes.CDLL` makes a class for each, and binds even functions that are never called."""

import ctypes
import os

from app.sandbox.confine import libc

EVERY_LIBRARY = 0
"""RTLD_DEFAULT: the handle that stands for all that were loaded with RTLD_GLOBAL."""

_dlopen = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)(("dlopen", libc))
_dlsym = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(("dlsym", libc))
_dlerror = ctypes.CFUNCTYPE(ctypes.c_char_p)(("dlerror", libc))


def open_library(path: str, mode: int = os.RTLD_NOW) -> int:
    """Its handle. Raises `OSError`."""
    return _found(_dlopen(path.encode(errors="surrogateescape"), mode))


def address_of(library: int, symbol: bytes) -> int:
    """Raises `OSError`."""
    return _found(_dlsym(library, symbol))


def _found(pointer: int | None) -> int:
    if not pointer:
        raise OSError(_dlerror().decode(errors="replace"))
    return pointer
