"""What the virtual GPU's faults and its slowness mean for a verdict."""

import zlib
from collections.abc import Mapping

from pydantic import BaseModel

from app.backends.runtimes.exchange import SOME_TENSOR
from app.sandbox.children import SandboxError
from app.sandbox.kernel_host import BROKEN, RAISED, REFUSED
from app.worker.errors import KernelError, UndecidedError
from app.worker.launch import faults
from app.worker.launch.buffers import Buffer
from kverify.results import Finding, FindingKind, Status
from ops.dtypes import Array

LEAST_TIMEOUT_S = 5
"""A limit that was meant for hardware could end before the first block has."""

_SECONDS_AN_ELEMENT = 20e-6  # about what a single thread takes here, if it walks through a tensor alone
_KINDS = {
    "out_of_bounds": FindingKind.OUT_OF_BOUNDS,
    "race": FindingKind.DATA_RACE,
    "uninitialised": FindingKind.UNDEFINED_BEHAVIOR,
    "barrier": FindingKind.UNDEFINED_BEHAVIOR,
    "endless": FindingKind.TIMEOUT,
    "mismatch": FindingKind.MISMATCH,
    "input_modified": FindingKind.INPUT_MODIFIED,
}
"""The others end a launch on hardware too, and are a `crash` there."""


class _Fault(BaseModel):
    kind: str
    message: str
    line: int | None = None
    other_line: int | None = None
    file: str | None = None
    address: int | None = None
    access: str | None = None
    space: str | None = None


def finding_in(reply: bytes, placed: Mapping[int, Buffer]) -> Finding | None:
    """If the reply is a fault with a kind of its own."""
    prefix, brace, rest = reply.partition(b"{")
    return _finding(brace + rest, placed) if brace and prefix in (RAISED, REFUSED) else None


def failure(reply: bytes, last_words: str) -> UndecidedError | SandboxError:
    """The kernel's code is checked as it runs, so whatever else ends that process is not its fault."""
    if reply.startswith(BROKEN):
        return UndecidedError(Status.ERROR, reply.removeprefix(BROKEN).decode(errors="replace").replace("\0", ""))
    return SandboxError(f"the virtual GPU's process ended with {last_words}")


def _finding(report: bytes, placed: Mapping[int, Buffer]) -> Finding:
    fault = _Fault.model_validate_json(report)
    access = faults.access_named(fault.access)
    message = fault.message.replace("\0", "").removeprefix(f"line {fault.line}: ")
    found = Finding(kind=_KINDS.get(fault.kind, FindingKind.CRASH), message=message, access=access)
    if fault.space == "global" and fault.address is not None:
        if found.kind is FindingKind.OUT_OF_BOUNDS:
            found = faults.stray_access(fault.address, access, placed) or found
        else:
            found = _within_tensor(found, fault.address, placed)
    found.other_line = fault.other_line
    return faults.at_line(found, fault.line or None, fault.file)


def _within_tensor(found: Finding, address: int, placed: Mapping[int, Buffer]) -> Finding:
    for start, buffer in placed.items():
        if 0 <= address - start < buffer.length:
            offset = (address - start) // buffer.dtype.itemsize
            message = f"{buffer.name}, at offset {offset:,}: {found.message.replace(SOME_TENSOR, buffer.name)}"
            return found.model_copy(update={"message": message, "tensor": buffer.name, "offset": offset})
    return found


def too_slow(limit_s: float) -> UndecidedError:
    advice = "the virtual GPU is far slower than a real one, so try a smaller shape or a longer timeout_s"
    summary = f"the launch did not finish within {limit_s:g} s, but it may only need longer: {advice}"
    return UndecidedError(Status.INCONCLUSIVE, summary)


class Progress:
    """Tells a launch that is only slow here from one that is stuck: the first still writes new values, or has
    so much to read that it need not have begun to.
    """

    def __init__(self, tensors: Array, elements: int, limit_s: float) -> None:
        self._may_be_reading = elements * _SECONDS_AN_ELEMENT > limit_s
        self._tensors = tensors
        self._limit_s = limit_s
        self._halfway: int | None = None

    def look(self, left_s: float) -> None:
        if self._halfway is None and left_s < self._limit_s / 2:
            self._halfway = zlib.crc32(self._tensors.data)

    def out_of_time(self) -> KernelError | UndecidedError:
        overdue = f"the launch did not finish within {self._limit_s:g} s"
        if self._may_be_reading or zlib.crc32(self._tensors.data) != self._halfway:
            return too_slow(self._limit_s)
        message = (
            f"{overdue}, and wrote nothing new in the last {self._limit_s / 2:g} s: is there an endless loop? "
            "If one block really has that much to do, raise timeout_s, since the virtual GPU is slow"
        )
        return KernelError(Finding(kind=FindingKind.TIMEOUT, message=message))
