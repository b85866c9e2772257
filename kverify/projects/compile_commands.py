"""What a `compile_commands.json` says of a source."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from kverify.errors import RequestError
from kverify.projects.disk import absolute, folders_above, is_file, read

NAME = "compile_commands.json"

_BUILD_FOLDERS = (".", "build", "build*", "build/*", "cmake-build-*", "out", "out/build/*")
_WITH_VALUE = ("-isystem", "-iquote", "-idirafter", "-include", "-I", "-D", "-U")
# What follows these is meant for another tool.
_PASSED_ON = re.compile(r"-X\w+|-mllvm|--compiler-options|-o|-M[FTQ]")
# Those that can change a result. The rest make warnings, debug tables and files, or tie the object to its build.
_KEPT = {
    "c": r"-(O\w*|std=[\w+]+|pthread|m(?!acosx|ios)[\w+=.,-]+|f(no-)?(fast-math|finite-math-only|fp-[\w=-]+"
    r"|openmp[\w=-]*|(unsafe-math-optimizations|associative-math|reciprocal-math|signed-zeros|trapping-math|rounding-math"
    r"|math-errno)|strict-aliasing|wrapv|(un)?signed-char|excess-precision=\w+|unroll-loops|(tree-)?vectorize"
    r"|permissive|ms-\w+|single-precision-constant|short-(enums|wchar)|float-store|strict-overflow|cx-[\w-]+))",
    "cuda": r"--?(use_fast_math|(fmad|ftz|prec-div|prec-sqrt)=\w+|std=c\+\+\d+)",
}


@dataclass
class Command:
    folders: list[Path] = field(default_factory=list)
    defines: dict[str, str] = field(default_factory=dict)
    options: list[str] = field(default_factory=list)
    forced: list[Path] = field(default_factory=list)
    """Headers that are included before the first line."""


class Database:
    def __init__(self, source: Path, named: Path | None, where: str) -> None:
        """With none named, it is the nearest one in the project that lists the source."""
        self._source, self._where = source, where
        self._entries: dict[Path, dict[str, Any]] = {}
        for path in [named / NAME if named.is_dir() else named] if named else _near(source):
            entries = _entries(path, path.stat().st_mtime_ns if is_file(path) else 0, where)
            if source.resolve() in entries:
                self._path, self._entries = path, entries
                return
        if named:
            raise RequestError(where, f"{named} has no command for {source}")

    @property
    def sources(self) -> list[Path]:
        return list(self._entries)

    def command(self, language: str) -> Command:
        command = Command()
        if not (entry := self._entries.get(self._source.resolve())):
            return command
        folder = self._path.parent / entry["directory"]
        words = self._words(entry, folder)
        for word in words:
            if flag := next(filter(word.startswith, _WITH_VALUE), None):
                _take(command, flag, word.removeprefix(flag).removeprefix("=") or next(words, ""), folder)
            elif _PASSED_ON.fullmatch(word):
                next(words, None)
            elif re.fullmatch(_KEPT.get("c" if language == "cpp" else language, "(?!)"), word):
                command.options.append(re.sub(r"^-fopenmp=.*", "-fopenmp", word))
        return command

    def _words(self, entry: dict[str, Any], folder: Path) -> Iterator[str]:
        """With response files written out: CMake keeps nvcc's include folders in one."""
        try:
            words = map(str, entry.get("arguments") or shlex.split(entry["command"], posix=os.name != "nt"))
            for word in words:
                if word.startswith("@") or word == "--options-file":
                    yield from shlex.split(
                        read(folder / (word[1:] if word[0] == "@" else next(words, "")), self._where)
                    )
                else:
                    yield word
        except RequestError:
            raise
        except (KeyError, ValueError, TypeError, AttributeError):
            raise RequestError(self._where, f"{self._path} has no readable command for {self._source}") from None


def _take(command: Command, flag: str, value: str, folder: Path) -> None:
    name, equals, text = value.partition("=")
    if flag == "-U":
        command.defines.pop(value, None)
    elif flag == "-D" and name.isidentifier():
        command.defines[name] = text if equals else "1"
    elif flag == "-D":
        command.options.append(flag + value)
    elif flag != "-include":
        command.folders.append(absolute(folder / value))
    elif "pch" not in value:
        places = [absolute(each / value) for each in (folder, *command.folders)]
        command.forced += list(filter(is_file, places))[:1]


def _near(source: Path) -> Iterator[Path]:
    for folder in folders_above(source):
        yield from dict.fromkeys(path for each in _BUILD_FOLDERS for path in sorted(folder.glob(f"{each}/{NAME}")))


@lru_cache(maxsize=4)
def _entries(path: Path, _changed_at: int, where: str) -> dict[Path, dict[str, Any]]:
    """By source. Of several commands for one, the first."""
    text = read(path, where)
    try:
        return {(path.parent / each["directory"] / each["file"]).resolve(): each for each in json.loads(text)[::-1]}
    except (ValueError, KeyError, TypeError) as error:
        expected = "a JSON list of objects with `directory` and `file`"
        problem = f"expected {path} to be {expected} ({type(error).__name__}: {error})"
        raise RequestError(where, f"{problem}; mend it, or set this field to false") from None
