"""Labels and names are text, even where JSON or YAML would take one for a number, as with the commit 1234e56."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any

_TEXT_FIELDS = ("labels", "name", "group", "tags")
_HOLDERS = ("cases", "defaults", "matrix")

_Path = tuple[str | int, ...]


def keep_as_typed(spec: Any, as_text: Callable[[], Any]) -> None:
    """Mends a request or a suite in place. `as_text` reads it again, with each number left as its text."""
    paths = list(_misread(spec, (), is_text=False))
    texts: Any = as_text() if paths else None
    for *parents, last in paths:
        text = reduce(getitem, parents, texts)[last]
        reduce(getitem, parents, spec)[last] = str(text).lower() if isinstance(text, bool) else text


def _misread(value: Any, path: _Path, *, is_text: bool) -> Iterator[_Path]:
    if is_text and isinstance(value, int | float):
        yield path
    elif isinstance(value, list):
        for at, each in enumerate(value):
            yield from _misread(each, (*path, at), is_text=is_text)
    elif isinstance(value, dict):
        for key, each in value.items():
            field = key.partition(".")[0]  # a matrix has dotted paths
            if is_text or field in _TEXT_FIELDS or field in _HOLDERS:
                yield from _misread(each, (*path, key), is_text=is_text or field in _TEXT_FIELDS)
