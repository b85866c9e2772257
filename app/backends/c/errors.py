"""Finding, in what GCC or clang prints, the first error and the submitter's line that led to it."""

import re
from typing import NamedTuple

from app.backends.c.call import CALL_FILE
from app.backends.project import FOLDER, in_project

_ERROR = re.compile(r"^(?P<file>[^\s:][^\n:]*):(?P<line>\d+):(?:\d+:)? (?:fatal )?[eE]rror: (?P<message>.*)", re.M)
_OWN_PLACE = rf"(?P<file>(?:\./)?{FOLDER}/[^\n:]+):(?P<line>\d+)"
_REQUIRED = re.compile(rf"^{_OWN_PLACE}:\d+: +(?:required|in .constexpr.)", re.M)
_NOTE = re.compile(rf"^{_OWN_PLACE}:\d+: note: (?:in |called from|while )", re.MULTILINE)
_DEFINED = re.compile(rf"^{_OWN_PLACE}:\d+: note: ", re.MULTILINE)
_INCLUDES = re.compile(r"(?:^(?:In file included| +) from .*\n)+", re.MULTILINE)
_DIAGNOSTIC = re.compile(r"^.*: (?:fatal error|error|warning): ", re.MULTILINE)
_BY_THE_CALL = re.compile(rf",\n +from {CALL_FILE}:\d+(?=:)|^In file included from {CALL_FILE}:\d+:\n", re.M)


class Error(NamedTuple):
    message: str
    file: str | None = None
    """In the project."""
    line: int | None = None
    in_call: bool = False


def first_error(log: str) -> Error:
    error = _ERROR.search(log)
    if error is None:
        lines = [each for each in log.strip().splitlines() if not re.search(r": (warning|in function)|^\s", each)]
        return Error(tidied(next(iter(lines), "the compiler made no library")))
    if error["file"] == CALL_FILE:
        return Error(error["message"].replace("'kverify_entry'", "the entry"), in_call=True)
    if file := in_project(error["file"]):
        return Error(error["message"], file, int(error["line"]))
    message = f"{error['file'].removeprefix('./')}: {error['message']}"
    place = _led_to(log, error)
    return Error(message, in_project(place["file"]), int(place["line"])) if place else Error(message)


def _led_to(log: str, error: re.Match[str]) -> re.Match[str] | None:
    """The use of a template or a macro, else the #include."""
    start = max((each.end() for each in _DIAGNOSTIC.finditer(log, 0, error.start())), default=0)
    following = _DIAGNOSTIC.search(log, error.end())
    stop = following.start() if following else len(log)
    if used := _REQUIRED.search(log, start, error.start()) or _NOTE.search(log, error.end(), stop):
        return used
    chain = ["", *_INCLUDES.findall(log, 0, error.start())][-1]
    places = list(re.finditer(rf"from {_OWN_PLACE}", chain))
    # GCC lists the innermost first, and clang last.
    return places[0 if ",\n" in chain else -1] if places else _DEFINED.search(log, error.end(), stop)


def tidied(log: str) -> str:
    """With paths as the submitter wrote them."""
    return re.sub(rf"(?:^|(?<=from )|(?<=at ))(?:\./)?{FOLDER}/", "", _BY_THE_CALL.sub("", log), flags=re.MULTILINE)
