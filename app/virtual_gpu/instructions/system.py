"""Fences, hints, the clock, traps, `printf`, `malloc` and `assert`."""

import re
import struct
import sys
from collections.abc import Iterator

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, Array
from app.virtual_gpu.errors import Fault, UnsupportedError
from app.virtual_gpu.instructions.load_store import fence, load_from
from app.virtual_gpu.instructions.operands import Step, decodes, writer
from app.virtual_gpu.program import Instruction, aligned

_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(hh|h|ll|l|z|j|t)?([diuoxXcpsfFeEgGaA%])")
_MOST_PRINTED = 1 << 16
"""A real device drops what doesn't fit its buffer too."""
_LONGEST_STRING = 4096


@decodes("prefetch", "prefetchu", "nanosleep", "pmevent", "discard", "applypriority", "createpolicy")
def hint(instruction: Instruction) -> Step | None:
    return lambda batch: None


@decodes("membar", "fence")
def memory_fence(instruction: Instruction) -> Step | None:
    """Memory is always in order here, so it matters only to the check for races."""
    return lambda batch: fence(batch, instruction)


@decodes("clock")
def clock(instruction: Instruction) -> Step | None:
    write = writer(instruction.operands[0], DTYPES[instruction.types[0]])

    def step(batch: Batch) -> None:
        batch.clock += 1000
        write(batch, np.full((1, 1), batch.clock))

    return step


@decodes("trap", "brkpt")
def trap(instruction: Instruction) -> Step | None:
    def step(batch: Batch) -> None:
        raise Fault("trap", "the kernel stopped itself with a trap")

    return step


class _Caller:
    """Reads memory as one thread."""

    def __init__(self, batch: Batch, row: int, column: int, strings: dict[int, str]) -> None:
        self._batch, self._row, self._column, self._strings = batch, row, column, strings

    def read(self, address: int, size: int, space: str | None = None) -> int:
        values = load_from(self._batch, space, np.array([[address]], np.uint64).view(np.int64), size, 0)
        return int(np.broadcast_to(values, self._batch.shape)[self._row, self._column])

    def string(self, address: int) -> str:
        if address not in self._strings:
            text = bytearray()
            while address and len(text) < _LONGEST_STRING and (byte := self.read(address + len(text), 1)):
                text.append(byte)
            self._strings[address] = text.decode(errors="replace")
        return self._strings[address]

    def formatted(self, template: int, values: int) -> str:
        def convert(found: re.Match[str]) -> str:
            nonlocal values
            flags, length, kind = found.groups()
            if kind == "%":
                return "%"
            size = 8 if kind in "psfFeEgGaA" or length in ("l", "ll", "z", "j", "t") else 4
            values = aligned(values, size) + size
            bits = self.read(values - size, size)
            if kind in "fFeEgGaA":
                (number,) = struct.unpack("<d", bits.to_bytes(8, "little"))
                return str(number.hex() if kind in "aA" else f"%{flags}{kind}" % number)
            if kind in "sc":
                return f"%{flags}s" % (self.string(bits) if kind == "s" else chr(bits & 255))
            if kind in "di":
                bits -= bits >> 8 * size - 1 << 8 * size
            return hex(bits) if kind == "p" else f"%{flags}{kind}" % bits

        return _CONVERSION.sub(convert, self.string(template))


def _callers(batch: Batch) -> Iterator[_Caller]:
    mask: Array = np.broadcast_to(batch.active, batch.shape)
    strings: dict[int, str] = {}
    for row, column in np.argwhere(mask):
        yield _Caller(batch, row, column, strings)


@decodes("call")
def call(instruction: Instruction) -> Step | None:
    (name,), places = instruction.modifiers, [each.offset for each in instruction.operands[2]]

    def print_formatted(batch: Batch) -> None:
        for caller in _callers(batch):
            if batch.launch.printed > _MOST_PRINTED:
                return
            text = caller.formatted(*(caller.read(each, 8, "local") for each in places))
            batch.launch.printed += max(len(text), 32)
            sys.stdout.write(text)

    def fail(batch: Batch) -> None:
        caller = next(_callers(batch))
        raise Fault("assertion", f"an assertion failed: {caller.string(caller.read(places[0], 8, 'local'))}")

    def manage_heap(batch: Batch) -> None:
        heap, threads = batch.launch.heap, batch.threads(instruction.line)
        given = threads.pick(batch.local.load(threads, np.array([places[:1]]), 8)).tolist()
        if name == "free":
            for each in given:
                heap.free(each, batch.memory)
        elif results := instruction.operands[1]:
            addresses = np.array([heap.allocate(each, batch.memory) for each in given], np.uint64)
            batch.local.store(threads, np.array([[results[0].offset]]), threads.spread(addresses))

    steps = {"vprintf": print_formatted, "__assertfail": fail, "malloc": manage_heap, "free": manage_heap}
    if name not in steps:
        raise UnsupportedError(f"the virtual GPU lacks the function {name}")
    return steps[name]
