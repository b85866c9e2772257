"""Limits on what is posted, checked before anything is spent on its fields."""

import itertools
import math
import re
from typing import Any, NamedTuple

from kverify.projects.disk import MOST_FILES
from ops.errors import SpecError

DEEPEST = 16
MOST_REQUEST_VALUES = 1 << 16
MOST_ENTRIES = 1024
MOST_POSTED_SUITE_VALUES = 1_000_000
MOST_VALUES = 4_000_000
"""In a suite file with its aliases written out, and in a suite's cases."""

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_BINARY_STARTS = {"\x7fELF": "a compiled library or program", "!<arch>\n": "a static library", "PK\x03\x04": "a zip"}


class Size(NamedTuple):
    values: int
    characters: int


class _Fault(Exception):
    def __init__(self, message: str) -> None:
        self.message = message
        self.path: list[object] = []
        """From the innermost key outwards."""


def check_unparsed(text: str, field: str, most_values: int) -> None:
    """Counts JSON's values by their punctuation. Parsing millions would hold up every thread, and fill the memory."""

    def count(marks: str, start: int = 0, stop: int = len(text)) -> int:
        return sum(text.count(mark, start, stop) for mark in marks)

    if count(",[{") <= most_values:
        return
    values = depth = start = 0
    for earlier, string in enumerate(itertools.chain(_JSON_STRING.finditer(text), [None])):
        stop = string.start() if string else len(text)
        values += count(",[{", start, stop)
        if values > most_values:
            raise SpecError(field, f"passes the limit of {most_values:,} values in all")
        depth += count("[{", start, stop) - count("]}", start, stop)
        if not string or earlier > 2 * values:  # the end, or more strings than JSON can have
            return
        if depth == 1:
            field = ascii(string[0][1:-1][:100])[1:-1]
        start = string.end()


def measured(whole: Any, field: str, *, most_values: int = MOST_VALUES, most_entries: float = math.inf) -> Size:
    """Raises `SpecError` for JSON data that is too large or too deep, or holds text that can't be written out."""
    values = characters = 0

    def visit(value: Any, depth: int, most: float = most_entries) -> None:
        nonlocal values, characters
        if isinstance(value, str):
            characters += len(value)
            if not value.isascii():
                _check_text(value)
        elif isinstance(value, dict | list):
            values += len(value)
            if depth == DEEPEST:
                raise SpecError(field, f"is nested more than {DEEPEST} deep")
            if isinstance(value, dict) and len(value) > most:
                raise _Fault(f"has {len(value):,} entries, and the limit is {most:,}")
            if values > most_values:
                raise _Fault(f"passes the limit of {most_values:,} values in all")
            for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                try:
                    if isinstance(key, str):
                        visit(key, depth)
                    if not isinstance(each, int):
                        visit(each, depth + 1, max(most_entries, MOST_FILES if key == "files" else 0))
                except _Fault as fault:
                    fault.path.append(key)
                    raise

    try:
        visit(whole, 0)
    except _Fault as fault:
        parts = (f"[{key}]" if isinstance(key, int) else f".{ascii(key)[1:-1][:100]}" for key in reversed(fault.path))
        raise SpecError("".join(parts).lstrip(".") or field, fault.message) from None
    return Size(values, characters)


def _check_text(text: str) -> None:
    if found := _SURROGATE.search(text):
        raise _Fault(f"holds {ascii(found[0])[1:-1]}, which is half of a surrogate pair and no character")


def request_size(request: dict[str, Any]) -> Size:
    """Raises `SpecError`."""
    return measured(request, "body", most_values=MOST_REQUEST_VALUES, most_entries=MOST_ENTRIES)


def check_request(request: dict[str, Any]) -> None:
    request_size(request)
    for holder in ("kernel", "reference"):
        if isinstance(fields := request.get(holder), dict) and isinstance(source := fields.get("source"), str):
            check_source(source, f"{holder}.source")


def check_source(source: str, field: str) -> None:
    """A compiler would blame the kernel for what is no source at all."""
    for start, kind in _BINARY_STARTS.items():
        if source.startswith(start):
            raise SpecError(field, f"expected source text, got {kind} (a binary file)")
    if source.count("\0", 0, 1000) > 1:
        raise SpecError(field, "expected source text, got NUL bytes: a binary file, or UTF-16 that was read as UTF-8")
