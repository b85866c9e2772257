"""Telling when submitted Python raised because of its host, and would have run elsewhere."""

import errno
import os
import sys
from pathlib import Path

from app.sandbox.kernel_host import UNLOADABLE, obstacle_of

_WITHOUT_CUDA = (
    "not compiled with CUDA",
    "dummy base class",
    "no NVIDIA driver",
    "0 active drivers",
    "ATen_cuda library",
    "has no CUDA graphs",
    "not linked with support for cuda",
)


def behind(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        # A wrong name within a package that is there is the kernel's own mistake.
        return f"this worker lacks the Python package {package}" if package and not sys.modules.get(package) else None
    if isinstance(error, ImportError | OSError) and any(each in str(error) for each in UNLOADABLE):
        return "this worker can't load a library"
    if isinstance(error, MemoryError):
        fits = getattr(error, "_total_size", 0) < 1 << 40  # NumPy's own says how much was asked for
        return obstacle_of(errno.ENOMEM) if fits else None
    if isinstance(error, RuntimeError) and "can't allocate memory" in str(error):  # PyTorch
        return obstacle_of(errno.ENOMEM)
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        return "the kernel was refused a thread"
    if any(each in str(error) for each in _WITHOUT_CUDA):
        return "the kernel uses a part of CUDA that this device lacks"
    if "CUDA out of memory" in str(error):
        return "the GPU ran out of memory"
    if isinstance(error, FileNotFoundError) and _is_in_own_folder(error.filename):
        return None
    return obstacle_of(error.errno or 0) if isinstance(error, OSError) else None


def _is_in_own_folder(name: object) -> bool:
    """A bare name may be that of a program, which is looked for elsewhere."""
    return isinstance(name, str) and os.sep in name and Path(name).absolute().is_relative_to(Path.cwd())
