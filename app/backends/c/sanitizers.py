"""Running C and C++ under AddressSanitizer and UndefinedBehaviorSanitizer, and reading their reports."""

import re
import sys

from app.backends.base import SanitizerReport
from app.backends.project import in_project
from app.sandbox.jail import Needs

FLAGS = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")

_UNDEFINED = re.compile(r"^(?P<file>[^\s:]+):(?P<line>\d+):\d+: runtime error: (?P<message>.*)", re.MULTILINE)
_ADDRESS = re.compile(
    r"ERROR: AddressSanitizer: (?:attempting )?(?P<fault>[\w-]+)(?: on (?:unknown )?address (?P<at>0x\w+))?"
)
_FRAME = re.compile(r"#\d+ .* (?P<file>[^\s:]+):(?P<line>\d+)")
_UNDEFINED_BOUNDS = re.compile("out of bounds|insufficient space")
_ACCESS = re.compile(r"\b(READ|WRITE) (?:of size|memory access)")
_BOUNDS_FAULTS = ("buffer-overflow", "buffer-underflow", "use-after-poison", "unknown-crash", "SEGV")


def needs(runtime: str, readable: tuple[str, ...]) -> Needs:
    # The runtime must be the first library in its process, and it reads the process's memory map and executable.
    options = "detect_leaks=0:allocator_may_return_null=1:print_legend=0"
    return Needs(
        (*readable, "/proc/self", sys.executable), environment=(("LD_PRELOAD", runtime), ("ASAN_OPTIONS", options))
    )


def report(stderr: str) -> SanitizerReport | None:
    if undefined := _UNDEFINED.search(stderr):
        file, message = in_project(undefined["file"]), undefined["message"]
        line = int(undefined["line"]) if file else None
        return SanitizerReport(bool(_UNDEFINED_BOUNDS.search(message)), message, line, file=file)
    if fault := _ADDRESS.search(stderr):
        frame = next((each for each in _FRAME.finditer(stderr, fault.end()) if in_project(each["file"])), None)
        access = _ACCESS.search(stderr)
        return SanitizerReport(
            fault["fault"].endswith(_BOUNDS_FAULTS),
            fault["fault"],
            int(frame["line"]) if frame else None,
            int(fault["at"], 16) if fault["at"] else None,
            access[1].lower() if access else None,
            file=in_project(frame["file"]) if frame else None,
        )
    return None
