"""A project's other files, as a request holds them."""

import posixpath
import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, FailFast, Field
from pydantic_core import PydanticCustomError

from app.schemas.limits import check_source
from kverify.projects.disk import MOST_FILES_CHARACTERS
from ops.errors import SpecError, shown

_LONGEST_PATH, _LONGEST_NAME, _DEEPEST = 1000, 255, 32
# A path is also written between the quotes of an #include or a #line.
_UNFIT = re.compile(r'[\x00-\x1f"\\]')


def _refusal(problem: str) -> PydanticCustomError:
    return PydanticCustomError("project_files", "{problem}", {"problem": problem})


def _folder(given: str) -> str:
    path = posixpath.normpath(given)
    if _UNFIT.search(given) or path.split("/")[0] in ("", ".."):
        raise _refusal(
            f"expected a path inside the project, such as lib/rows.h, got {shown(given)}; "
            "it may not start with / or .., or hold a backslash or a quote"
        )
    if len(path.encode()) > _LONGEST_PATH or any(len(each.encode()) > _LONGEST_NAME for each in path.split("/")):
        raise _refusal(f"{shown(given)} passes the limit of {_LONGEST_PATH:,} bytes, or {_LONGEST_NAME} for one name")
    if path.count("/") > _DEEPEST:
        raise _refusal(f"{shown(given)} passes the limit of {_DEEPEST} folders")
    return path


def _file(given: str) -> str:
    if (path := _folder(given)) == "." or given.endswith("/"):
        raise _refusal(f"expected the path of a file, got {shown(given)}")
    return path


def both_file_and_folder(paths: Collection[str]) -> str | None:
    folders: set[str] = set()
    for path in paths:
        while (path := posixpath.dirname(path)) and path not in folders:
            folders.add(path)
    return min(folders.intersection(paths), default=None)


def _files(given: dict[str, str]) -> dict[str, str]:
    if (size := sum(map(len, given.values()))) > MOST_FILES_CHARACTERS:
        raise _refusal(f"hold {size:,} characters, and the limit is {MOST_FILES_CHARACTERS:,}")
    files = {}
    for name, text in given.items():
        if (path := _file(name)) in files:
            raise _refusal(f"{shown(path)} is given twice")
        try:
            check_source(text, path)
        except SpecError as error:
            raise _refusal(f"{shown(path)}: {error.message}") from None
        files[path] = text.removeprefix("\ufeff")
    if clash := both_file_and_folder(files):
        raise _refusal(f"{shown(clash)} is both a file and a folder")
    return dict(sorted(files.items()))


FilePath = Annotated[str, AfterValidator(_file)]
Folders = Annotated[list[Annotated[str, AfterValidator(_folder)]], Field(max_length=100), FailFast()]
Files = Annotated[dict[str, str], AfterValidator(_files)]
