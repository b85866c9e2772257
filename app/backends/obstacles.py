"""Telling when a build failed because of its host, from what the compilers print."""

import re
from dataclasses import replace

from app.backends.base import Built
from app.sandbox import scratch
from app.sandbox.children import KilledError
from app.sandbox.jail import Finished

# As GCC, its linker, clang and Triton report a program that they started.
_KILLED = re.compile(
    r"(Killed|Terminated) signal terminated program|terminated with signal (9|15)\b"
    r"|unable to execute command: (Killed|Terminated)|failed with error code -(9|15)\b"
)
_OBSTACLES = {
    "No space left on device|Disk quota exceeded": "the worker's temporary folder is full",
    "out of memory|memory exhausted|Cannot allocate memory|std::bad_alloc": (
        "the compiler ran out of memory (KVERIFY_KERNEL_MEMORY sets its limit)"
    ),
    "File size limit exceeded|File too large": "the compiler wrote a larger file than the sandbox allows",
    "Resource temporarily unavailable": "the worker's machine can start no more processes",
    r"cannot find -l(?P<name>[\w+.-]+)": "this worker lacks the library {name}",
    r"(?P<name>[^\s:']+)(: No such file.*|: Permission denied|' file not found)\n.*# *include *<(?P=name)>": (
        "this worker lacks the header <{name}>, or keeps it where a build may not read"
    ),
}
# Quotes of the source, which are indented or numbered, and plain errors in it. Their own text may be about any of this.
_QUOTED = re.compile(r"^(?![\d \t|]*# *include)([ \t]|\d+ \| |\S+:\d+:\d+: (error|warning|note): ).*\n", re.MULTILINE)


def unfinished(finished: Finished, timeout_s: float) -> Built:
    error = "it was stopped" if finished.obstacle else f"the compiler did not finish within {timeout_s:g} s"
    return Built(None, finished.output, error, obstacle=finished.obstacle)


def explained(failed: Built) -> Built:
    """Call it while the build's folder still exists. Raises `KilledError`."""
    log = _QUOTED.sub("", failed.log if failed.line else f"{failed.log}\n{failed.error}")
    if _KILLED.search(log):
        raise KilledError("the compiler", "by a signal")
    found = (text.format_map(match.groupdict()) for each, text in _OBSTACLES.items() if (match := re.search(each, log)))
    obstacle = next(found, failed.obstacle)
    return replace(failed, obstacle=obstacle or (None if failed.line else scratch.lack_of_room()))
