"""The first error in a log of NVRTC or nvcc, at the submitter's own line."""

import re
from collections.abc import Sequence
from pathlib import Path

from app.backends.c.call import CALL_FILE
from app.backends.c.errors import first_error as first_host_error
from app.backends.nvcc.files import MAIN
from app.backends.nvcc.libraries import Library
from app.backends.project import in_project
from app.backends.runtimes.exchange import MISFIT
from app.sandbox.kernel_host import KernelFaultError

_ERROR = re.compile(
    r"^(?!\s)(?:(?P<file>\S+)\((?P<line>\d+)\): )?.*?\b(?:error|fatal)\s*(?:#\S+)?: (?P<message>.*)(?P<quote>\n.*)?",
    re.M,
)
_USE = re.compile(r"\bat line (?P<line>\d+) of (?P<file>\S+)")
_UNCLOSED = re.compile(r'^(?P<file>\S+)\((?P<line>\d+)\): note.*: to match this "\{"', re.MULTILINE)
_OF_THE_HOST_COMPILER = re.compile(r"(?P<file>[^\s:]+):(?P<line>\d+):\d+: ")
_LINKER = re.compile(r"(?:multiple definition of|cannot find -l).*")
_NAMES_THE_ENTRY = ("__nv_name_map", CALL_FILE)


def first_error(log: str, absent: Sequence[Library] = ()) -> KernelFaultError:
    """`absent` are the libraries that have stand-ins."""
    if linker := _LINKER.search(log):
        return KernelFaultError(f"it does not link: {linker[0]}")
    error = _ERROR.search(log)
    if error is None:
        return KernelFaultError(next(iter(log.strip().splitlines()), "the compiler failed"))
    fault = _placed(log, error)
    if "Unresolved extern function" in error[0]:
        fault.obstacle = "kverify does not link device code across files"
    elif library := next((each for each in absent if each.is_named_in(error[0])), None):
        fault.obstacle = f"{library.title} is not available here, and its stand-in does not suffice"
    return fault


def _is_own(file: str) -> bool:
    return file == MAIN or bool(in_project(file))


def _placed(log: str, error: re.Match[str]) -> KernelFaultError:
    message, place = error["message"], _OF_THE_HOST_COMPILER.match(error[0]) or error
    file = place["file"] or ""
    # A source that lacks its last brace runs on into the call.
    if file in ("", *_NAMES_THE_ENTRY) and (unclosed := _UNCLOSED.search(log)) and _is_own(unclosed["file"]):
        return KernelFaultError('this "{" is never closed', int(unclosed["line"]), file=in_project(unclosed["file"]))
    if file in _NAMES_THE_ENTRY:
        return KernelFaultError(f"{MISFIT}: {message}")
    if _is_own(file):
        return KernelFaultError(message, int(place["line"]), file=in_project(file))
    if place is not error:
        found = first_host_error(log)
        return KernelFaultError(found.message, found.line, file=found.file)
    # In a library's header, for a template that the source uses.
    message = f"{Path(file).name}: {message}" if file else message
    use = next((each for each in _USE.finditer(log, error.end("message")) if _is_own(each["file"])), None)
    return (
        KernelFaultError(message, int(use["line"]), file=in_project(use["file"])) if use else KernelFaultError(message)
    )
