"""Reading a project's files, within the service's limits."""

import json
import os
import re
from pathlib import Path

from kverify.errors import RequestError

MOST_FILES = 4096
MOST_FILES_CHARACTERS = 24 << 20

_ROOT_MARKS = (".git", ".hg", "compile_commands.json", "pyproject.toml", "setup.py")


def decoded(content: bytes) -> str:
    """From UTF-8, or from UTF-16 as Windows saves it."""
    return content.decode(json.detect_encoding(content), errors="replace").removeprefix("\ufeff")


def absolute(path: Path) -> Path:
    """With no `..`. Links stay, since a project's layout is what its includes go by."""
    return Path(os.path.normpath(path.absolute()))


def is_file(path: Path) -> bool:
    """A source may name anything, even what is too long to be a path."""
    return os.path.isfile(path)  # noqa: PTH113


def folders_above(path: Path) -> list[Path]:
    """From a file's own folder up to its project's root. With no sign of one, that is the working folder, if above."""
    parents = [each for each in path.parents if each.name and each != Path.home()]
    marked = [each for each in parents if any((each / mark).exists() for mark in _ROOT_MARKS)]
    top = next((each for each in marked if (each / ".git").exists()), marked[-1] if marked else Path.cwd())
    return parents[: parents.index(top) + 1] if top in parents else [path.parent]


class Texts(dict[Path, str]):
    """The files that will be sent, each read when it is first asked for."""

    def __init__(self, field: str) -> None:
        self.field = field
        self._room = MOST_FILES_CHARACTERS

    def __missing__(self, path: Path) -> str:
        if len(self) >= MOST_FILES or (is_file(path) and path.stat().st_size > self._room):
            limit = f"{MOST_FILES:,} files and {MOST_FILES_CHARACTERS:,} characters"
            raise RequestError(f"{self.field}.files", f"with {path}, the project passes the limit of {limit}")
        text = self[path] = read(path, f"{self.field}.file")
        self._room -= len(text)
        return text


def read(path: Path, field: str) -> str:
    """The same text, whichever line ends a checkout has given the file."""
    return re.sub(r"\r\n?", "\n", decoded(content_of(path, field)))


def content_of(path: Path, field: str) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise RequestError(field, f"can't read {path}: {reason}") from None
