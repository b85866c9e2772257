"""What a bad op spec raises, and a bad reference."""

import difflib
import json
from collections.abc import Iterable


class SpecError(ValueError):
    """A field of the spec is wrong. The message says what was expected and what came."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field
        self.message = message


def shown(value: object) -> str:
    """A user's value as JSON, short enough for a message."""
    text = json.dumps(value, default=str)
    return text if len(text) <= 80 else f"{text[:77]}..."


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among the known ones."""
    names = list(known)
    message = f"unknown {what} {shown(name)}"
    if close := difflib.get_close_matches(name[:80].lower(), names, n=1):
        return f'{message}; did you mean "{close[0]}"?'
    return f"{message}; expected one of {', '.join(names[:30])}" if names else f"{message}; there are none"


class ReferenceFaultError(Exception):
    """A user's reference gave no result. Never the kernel's fault."""

    def __init__(self, message: str, line: int | None = None, *, fatal: bool = False) -> None:
        """`fatal` is for a hang or a crash."""
        super().__init__(message)
        self.line = line
        self.fatal = fatal
