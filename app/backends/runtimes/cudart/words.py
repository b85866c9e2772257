"""The types of the runtime's parameters. A plain `int` is a pointer or a size."""

import ctypes
from typing import NamedTuple, NewType

from app.backends.runtimes.virtual_device import DEFAULT_STREAM

Int = NewType("Int", int)
"""32 bits, as an enum has. The rest of its word is undefined."""
Stream = NewType("Stream", int)

_LEGACY_STREAM = 1


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


def as_stream(handle: int) -> Stream:
    return Stream(DEFAULT_STREAM if handle == _LEGACY_STREAM else handle)


def put_int(address: int, value: int) -> None:
    if address:
        ctypes.c_int32.from_address(address).value = value


def put_word(address: int, value: int) -> None:
    if address:
        ctypes.c_uint64.from_address(address).value = value
