"""Findings for crashes and stray memory accesses. `placed` has the buffers by their addresses."""

import signal
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from app.backends.base import SanitizerReport
from app.backends.project import at_place
from app.sandbox.kernel_host import DEVICE_ADDRESSES, GUARD
from app.worker.launch.buffers import Buffer, guard
from app.worker.regions import counted, locate, share_of
from kverify.results import Finding, FindingKind
from ops.dtypes import Array, bits

Access = Literal["read", "write"] | None

_ACCESSES: dict[object, Access] = {1: "read", 2: "write", "read": "read", "write": "write"}
_SENT_BY_KERNEL = 0x80  # SI_KERNEL: on x86, a general protection fault, which has no address
_NULL_PAGES = 1 << 16
_CAUSES = {
    signal.SIGABRT: "it called abort() or an assertion failed",
    signal.SIGFPE: "an integer division by zero, or one that overflows",
    signal.SIGILL: "an illegal instruction: a trap, or one that this processor lacks",
    signal.SIGSYS: "it tried to kill its own process",
}


class Trap(NamedTuple):
    address: int
    signal: int
    code: int
    access: int


def ended(exit_code: int, stderr: str) -> Finding:
    last_words = "".join(f"; its last output was: {line[:200]}" for line in stderr.strip().splitlines()[-1:])
    if exit_code >= 0:
        message = f"the kernel ended its process with exit({exit_code}) instead of returning{last_words}"
        return Finding(kind=FindingKind.CRASH, message=message)
    name = _signal_name(-exit_code)
    cause = "".join(f" ({text})" for number, text in _CAUSES.items() if number == -exit_code)
    return Finding(kind=FindingKind.CRASH, message=f"the kernel died of {name}{cause}{last_words}", signal=name)


def trapped(trap: Trap, placed: Mapping[int, Buffer], *, on_virtual_gpu: bool = False) -> Finding:
    name, access = _signal_name(trap.signal), _ACCESSES.get(trap.access)
    if stray := stray_access(trap.address, access, placed):
        return stray.model_copy(update={"signal": name})
    if trap.code == _SENT_BY_KERNEL:
        cause = "an aligned vector instruction on a misaligned address, or a wild pointer"
    elif trap.code <= 0:
        cause = "it raised the signal itself"
    elif trap.address in DEVICE_ADDRESSES and on_virtual_gpu:
        cause = f"a {access or 'memory access'} by host code through a device pointer"
    elif trap.address < _NULL_PAGES:
        cause = f"a {access or 'memory access'} through a null pointer"
    else:
        cause = f"a {access or 'memory access'} far from every tensor (a wild pointer, or a stack overflow)"
    return Finding(kind=FindingKind.CRASH, message=f"the kernel died of {name}: {cause}", signal=name, access=access)


def access_named(name: str | None) -> Access:
    """An atomic operation counts as a write."""
    return "read" if name == "read" else "write" if name else None


def at_line(finding: Finding, line: int | None, file: str | None) -> Finding:
    message = at_place(finding.message, line, file).replace("\0", "")
    return finding.model_copy(update={"message": message, "line": line, "file": file})


def sanitized(report: SanitizerReport, placed: Mapping[int, Buffer]) -> Finding:
    kind = FindingKind.OUT_OF_BOUNDS if report.out_of_bounds else FindingKind.UNDEFINED_BEHAVIOR
    if report.address and placed:
        access = _ACCESSES.get(report.access)
        finding = stray_access(report.address, access, placed) or Finding(
            kind=kind, message=f"{report.message}{f' ({access})' if access else ''}", access=access
        )
    else:
        kind = FindingKind.DATA_RACE if report.race else kind
        finding = Finding(kind=kind, message=report.message, access=access_named(report.access))
    return at_line(finding, report.line, report.file)


def overwritten_slack(buffer: Buffer, window: Array, canary: int) -> Finding:
    places = np.concatenate(
        [
            np.arange(*part.indices(window.size)) if isinstance(part, slice) else np.flatnonzero(part)
            for part in buffer.slack
        ]
    )
    offsets = places[window[places] != canary] - buffer.start // buffer.dtype.itemsize
    furthest = int(offsets.max() if offsets.max() >= 0 else offsets.min())
    finding = _outside(buffer, furthest, "write")
    if offsets.size > 1:
        finding.message += f", the furthest of {offsets.size:,} stray writes"
    return finding.model_copy(update={"count": offsets.size})


def modified_input(name: str, before: Array, after: Array) -> Finding:
    changed = np.asarray(bits(before) != bits(after))
    where, count = locate(changed), int(np.count_nonzero(changed))
    message = f"{name}: the kernel changed {share_of(changed)} of this input{f', {where}' if where else ''}"
    return Finding(kind=FindingKind.INPUT_MODIFIED, message=message, tensor=name, count=count, where=where)


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def stray_access(address: int, access: Access, placed: Mapping[int, Buffer]) -> Finding | None:
    def gap(start: int) -> int:
        return max(start - address, address - start - placed[start].length)

    for start, each in placed.items():
        if each.sparse_strides and -guard(each) <= address - start < each.length:
            return _beside_sparse(each, (address - start) // each.dtype.itemsize, access)
    nearest = min(placed, key=gap)
    if gap(nearest) > GUARD:
        return None
    buffer = placed[nearest]
    offset = (address - nearest) // buffer.dtype.itemsize
    # A vector access is reported at its first byte, which may still be inside.
    return _outside(buffer, offset if offset < 0 else max(offset, buffer.length // buffer.dtype.itemsize), access)


def _beside_sparse(buffer: Buffer, offset: int, access: Access) -> Finding:
    finding = _outside(buffer, offset, access)
    finding.message += f", with strides {list(buffer.strides)}; does a 32-bit offset wrap?"
    return finding


def _outside(buffer: Buffer, offset: int, access: Access) -> Finding:
    extent = buffer.length // buffer.dtype.itemsize
    if offset < 0:
        where = f"{counted(-offset, 'element')} before its start"
    elif offset >= extent:
        where = f"{counted(offset - extent + 1, 'element')} past its end"
    else:
        where = "in a gap that its strides leave"
    message = f"{buffer.name}: {access or 'access'} {where} (offset {offset:,} of {extent:,})"
    return Finding(
        kind=FindingKind.OUT_OF_BOUNDS, message=message, tensor=buffer.name, where=where, access=access, offset=offset
    )
