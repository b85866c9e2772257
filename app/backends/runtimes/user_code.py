"""Running submitted Python, and laying its exceptions at its own lines."""

import contextlib
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from app.backends.project import Project
from app.backends.runtimes import obstacles
from app.backends.runtimes.mirror import extent, host_bytes
from app.backends.runtimes.project_imports import imported, last_place
from app.sandbox.kernel_host import Argument, KernelFaultError

FILE = "kernel.py"


@contextlib.contextmanager
def blamed() -> Iterator[None]:
    try:
        yield
    except KernelFaultError:
        raise
    except (Exception, SystemExit) as raised:
        print("".join(traceback.format_exception(raised)), end="", file=sys.stderr)
        error: BaseException = raised
        file = line = None
        for error in _causes(raised):
            file, line = last_place(error) or (file, line)
        text = error.msg if isinstance(error, SyntaxError) else getattr(error, "error_message", None) or str(error)
        message = f"{type(error).__name__}: {' '.join(str(text).split())[:500]}"
        outside = isinstance(error, IndexError) and "out of bounds" in message
        obstacle = next(filter(None, map(obstacles.behind, _causes(raised))), None)
        raise KernelFaultError(message, line, file=file, out_of_bounds=outside, obstacle=obstacle) from raised


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    # torch.compile keeps a cause in an attribute of its own.
    while (cause := chain[-1].__cause__ or getattr(chain[-1], "inner_exception", None)) and cause not in chain:
        chain.append(cause)
    return chain


def entry_of(source: str, entry: str, defines: Mapping[str, Any], project: Project | None = None) -> Any:
    """Runs the source as a module whose globals start with `defines`."""
    with blamed():
        module = imported(source, project or Project(FILE), defines)
    if (function := getattr(module, entry, None)) is None:
        raise KernelFaultError(f"the source defines no function {entry}; name one in kernel.entry")
    return function


def array_at(tensor: Argument) -> npt.NDArray[Any]:
    """The tensor itself, between its guard pages."""
    assert tensor.shape is not None and tensor.strides is not None
    dtype = np.dtype(tensor.dtype)
    memory = host_bytes(tensor.value, extent(tensor))
    return np.ndarray(tensor.shape, dtype, memory, 0, [step * dtype.itemsize for step in tensor.strides])
