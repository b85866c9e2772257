"""The first error in a compiler's log, at the submitter's own line."""

import re
from collections.abc import Sequence
from pathlib import Path

from app.backends.nvcc.libraries import Library
from app.backends.project import FOLDER, Project
from app.backends.runtimes.exchange import MISFIT
from app.sandbox.kernel_host import KernelFaultError

CALL_FILE = "kernel.args"
"""What generated code that names the entry calls itself."""

_ERROR = re.compile(r"^(?P<place>.*?)\b(?:error|fatal)\b *(?:#\S+)?: (?P<message>.*)", re.MULTILINE)
_OWN = rf"(?:\S*/)??(?:{FOLDER}/(?P<file>[^\n:()]+?)|(?P<call>{CALL_FILE}))"
_PLACES = (
    re.compile(rf"^{_OWN}[:(](?P<line>\d+)", re.MULTILINE),
    re.compile(rf"at line (?P<line>\d+) of {_OWN}$", re.MULTILINE),
)
_LINKER = re.compile(r"(?:multiple definition of|undefined reference to|cannot find -l).*")


def first_error(log: str, project: Project, absent: Sequence[Library] = ()) -> KernelFaultError:
    if linker := _LINKER.search(log):
        return KernelFaultError(f"it does not link: {linker[0]}")
    error = _ERROR.search(log)
    if error is None:
        return KernelFaultError(next(iter(log.strip().splitlines()), "the compiler failed"))
    message, after = error["message"], log[error.start() :]
    # An error inside a template has the line that asked for it further down, or with GCC further up.
    candidates = (_PLACES[0].match(after), _PLACES[1].search(after), _PLACES[0].search(log[: error.start()]))
    place = next(filter(None, candidates), None)
    if place and place["call"]:
        return KernelFaultError(f"{MISFIT}: {message}")
    obstacle = _obstacle("\n".join(after.splitlines()[:2]), absent)
    if not place:
        return KernelFaultError(message, obstacle=obstacle)
    file = Path(place["file"]).as_posix()
    return KernelFaultError(message, int(place["line"]), file=None if file == project.path else file, obstacle=obstacle)


def _obstacle(error: str, absent: Sequence[Library]) -> str | None:
    """`error` has the message and the line that it quotes."""
    if "Unresolved extern function" in error:
        return "kverify does not link device code across files"
    used = (each for each in absent if each.is_named_in(error))
    return next((f"{each.title} is not available here, and its stand-in does not suffice" for each in used), None)
