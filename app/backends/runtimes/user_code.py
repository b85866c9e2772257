"""Running submitted Python, and laying its exceptions at its own lines."""

import contextlib
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from app.backends.runtimes import obstacles
from app.backends.runtimes.mirror import extent, host_bytes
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
        line = None
        for error in _causes(raised):
            frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename).name == FILE]
            line = frames[-1].lineno if frames else line
            if isinstance(error, SyntaxError) and Path(error.filename or "").name == FILE:
                line = error.lineno
        text = error.msg if isinstance(error, SyntaxError) else getattr(error, "error_message", None) or str(error)
        message = f"{type(error).__name__}: {' '.join(str(text).split())[:500]}"
        outside = isinstance(error, IndexError) and "out of bounds" in message
        obstacle = next(filter(None, map(obstacles.behind, _causes(raised))), None)
        raise KernelFaultError(message, line, out_of_bounds=outside, obstacle=obstacle) from raised


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain


def entry_of(source: str, entry: str, defines: Mapping[str, Any]) -> Any:
    """Runs the source as a module whose globals start with `defines`."""
    # Numba and Triton read a function's source from its file.
    path = Path(FILE).absolute()
    path.write_text(source)
    module = sys.modules["kernel"] = types.ModuleType("kernel")
    vars(module).update(defines, __file__=str(path))
    with blamed():
        exec(compile(source, path, "exec"), vars(module))
    if (function := getattr(module, entry, None)) is None:
        raise KernelFaultError(f"the source defines no function {entry}; name one in kernel.entry")
    return function


def array_at(tensor: Argument) -> npt.NDArray[Any]:
    """The tensor itself, between its guard pages."""
    assert tensor.shape is not None and tensor.strides is not None
    dtype = np.dtype(tensor.dtype)
    memory = host_bytes(tensor.value, extent(tensor))
    return np.ndarray(tensor.shape, dtype, memory, 0, [step * dtype.itemsize for step in tensor.strides])
