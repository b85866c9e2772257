"""Which of a project's files are compiled, each on its own, and which others each of those may read."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

_INCLUDED = re.compile(r'^[ \t]*+#[ \t]*+include[ \t]*+["<](?:\.\.?/)*+([^">\n]{1,1000})', re.MULTILINE)
_WORD = re.compile(r"[\w.+-]+")
_COMPUTED = re.compile(r"#[ \t]*+(?:include|import|embed)\w*+[ \t]*+[^\"<]|__has_include\w*+\s*+\(\s*+\w")


def translation_units(files: Mapping[str, str], suffixes: Collection[str]) -> list[str]:
    """The sources that no other file includes."""
    included = {name for text in files.values() for name in _INCLUDED.findall(text)}
    endings = tuple(f"/{name}" for name in included if posixpath.splitext(name)[1] in suffixes)
    return [path for path in files if posixpath.splitext(path)[1] in suffixes and not f"/{path}".endswith(endings)]


class Headers:
    """Goes by the names that a text mentions anywhere, so it errs towards too many."""

    def __init__(self, headers: Mapping[str, str], sources: Mapping[str, str], system: tuple[str, ...]) -> None:
        """`system` has the compiler's own include folders."""
        self._headers = headers
        self._folders = {posixpath.join(posixpath.dirname(each), ".kverify"): "" for each in (*headers, *sources)}
        """Empty files, since a `..` in an include may go through any folder."""
        self._by_name = defaultdict(list)
        for path in headers:
            self._by_name[posixpath.basename(path)].append(path)
        self._mentions = {path: self._mentioned_in(text) for path, text in {**headers, **sources}.items()}
        mentioned = set().union(*self._mentions.values())
        self._for_system_headers = [each for each in headers if each not in mentioned or _shadows(each, system)]

    def _mentioned_in(self, text: str) -> set[str]:
        if _COMPUTED.search(text):
            return set(self._headers)
        return {path for name in self._by_name.keys() & set(_WORD.findall(text)) for path in self._by_name[name]}

    def for_unit(self, sources: Iterable[str], flags: Sequence[str]) -> dict[str, str]:
        found = {*sources, *self._for_system_headers, *self._mentioned_in(" ".join(flags))}
        waiting = list(found)
        while waiting:
            waiting += (new := self._mentions[waiting.pop()] - found)
            found |= new
        return self._folders | {path: self._headers[path] for path in sorted(found) if path in self._headers}


@lru_cache(maxsize=1 << 14)
def _shadows(path: str, system: tuple[str, ...]) -> bool:
    """Whether a system header that includes another could get this one instead."""
    parts = path.split("/")
    endings = ["/".join(parts[start:]) for start in range(1, len(parts))]
    return any(os.path.isfile(f"{folder}/{ending}") for folder in system for ending in endings)  # noqa: PTH113
