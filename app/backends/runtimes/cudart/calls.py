"""Takes the shim's calls to the methods that are named like them."""

import ctypes
import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from app.backends.runtimes import virtual
from app.backends.runtimes.cudart.device import DeviceCalls
from app.backends.runtimes.cudart.kernels import KernelCalls
from app.backends.runtimes.cudart.memory import MemoryCalls
from app.backends.runtimes.cudart.streams import StreamCalls
from app.backends.runtimes.cudart.words import Dim3, Int, Stream, as_stream
from app.backends.runtimes.reports import give_up
from app.backends.runtimes.virtual_device import VirtualDevice
from app.virtual_gpu import Module, UnsupportedError

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
_ONLY_SETS_UP = re.compile(r"cu(blas|blasLt|dnn|sparse)(Create|Destroy|SetStream|SetMathMode)")
"""A library's handle, which a file's setup may make for its other kernels."""
_LOW_HALF = (1 << 32) - 1


class Runtime:
    """It serves every library that this process loads from now on."""

    def __init__(
        self,
        device: VirtualDevice,
        load: Callable[[bytes], Module],
        reported: Callable[[], AbstractContextManager[object]] = virtual.reported,
    ) -> None:
        """`load` makes a module of PTX, and `reported` words the virtual GPU's errors."""
        self._reported = reported
        state = DeviceCalls()
        self.memory = MemoryCalls(device)
        self._parts = (state, self.memory, KernelCalls(device, self.memory, state, load), StreamCalls(device.streams))
        self._callback = _CALLBACK(self._call)
        os.environ["KVERIFY_CUDA_RUNTIME"] = str(ctypes.cast(self._callback, ctypes.c_void_p).value)

    def _call(self, symbol: bytes, words: Any) -> int:
        try:
            with self._reported():
                name = symbol.decode().lstrip("_")
                method = next((getattr(each, name) for each in self._parts if hasattr(each, name)), None)
                if method is None and _ONLY_SETS_UP.fullmatch(name):
                    return 0
                if method is None:
                    raise UnsupportedError(f"the host code calls {name}, which the virtual GPU lacks")
                return method(*_arguments(_kinds(method), iter(words))) or 0
        except BaseException as error:
            give_up(error)  # the caller would only see a code, and might ignore it or exit


@cache
def _kinds(method: Callable[..., int | None]) -> list[object]:
    return [each.annotation for each in inspect.signature(method).parameters.values()]


def _arguments(kinds: list[object], words: Iterator[int]) -> Iterator[object]:
    for kind in kinds:
        word = next(words)
        if kind is Dim3:
            yield Dim3(word & _LOW_HALF, word >> 32, next(words) & _LOW_HALF)
        elif kind is Stream:
            yield as_stream(word)
        else:
            yield ctypes.c_int32(word).value if kind is Int else word
