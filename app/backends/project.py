"""A source among the other files of its project."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

FOLDER = "project"
"""Within a job's folder, so that no name of the submitter's meets one of the job's own."""


class Project(NamedTuple):
    """Paths are from the project's root. JSON keeps it as a list, from which `Project(*listed)` makes it again."""

    path: str
    """The source's own."""
    files: Mapping[str, str] = {}
    include: Sequence[str] = ()

    def tree(self, source: str, folder: str = FOLDER) -> dict[str, str]:
        """Every file, by its path in a job's folder."""
        texts = {**self.files, self.path: source.removeprefix("\ufeff")}
        return {f"{folder}/{path}": text for path, text in texts.items()}

    def include_flags(self) -> list[str]:
        """For a compiler that runs in the job's folder."""
        return [f"-I{Path(FOLDER, each)}" for each in dict.fromkeys([*self.include, "."])]


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        if "/" in name:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def laid_out(project: Project) -> list[str]:
    """Writes the files below the working folder, for a compiler that is handed the source as text. Gives its flags."""
    if not project.files:
        return []
    write_files(Path(), project.tree(""))
    return [f"-I{Path(FOLDER, project.path).parent}", *project.include_flags()]


def left_by_child(path: Path) -> bytes:
    """The child chose the content, and perhaps the kind of file."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() else b""


def in_project(path: str) -> str | None:
    """From a path in a compiler's or a sanitizer's message, if that is one of the project's files."""
    found = re.fullmatch(rf"(?:.*?/kverify-[0-9a-f]+/)?{FOLDER}/(.+)", posixpath.normpath(path))
    return found[1] if found else None


def at_place(message: str, line: int | None, file: str | None = None) -> str:
    """`file` is None for the source itself."""
    place = ", ".join(filter(None, [file, f"line {line}" if line else None]))
    return f"{place}: {message}" if place else message
