"""The places in the user's files that instructions stand for. Within the package, a "line" is such a site's number."""

import posixpath
import re
from collections.abc import Mapping

from app.virtual_gpu.errors import SITE_BITS, Site

FILE_DIRECTIVE = re.compile(r'\.file\s+(\d+)\s+"([^"\n]*)"(?:\s+"([^"\n]*)")?[^\n]*')
_PLACE = re.compile(r"(\d+)\s+(\d+)\s+(\d+)")
_MENTION = re.compile(r"([^\s/]+):(\d+):\d")


class Sites:
    def __init__(self, ptx: str, source_file: str, files: Mapping[str, str]) -> None:
        self._numbers: dict[Site, int] = {(None, 0): 0}
        self._inlined: dict[tuple[str, ...], int] = {}
        self._by_number: dict[str, str | None] = {}
        source = posixpath.basename(source_file)
        self._by_name = {**{posixpath.basename(ending): name for ending, name in files.items()}, source: None}
        for number, first, second in FILE_DIRECTIVE.findall(ptx):
            path = "/" + posixpath.normpath(posixpath.join(first, second))
            if endings := [each for each in files if path.endswith(f"/{each}")]:
                self._by_number[number] = files[max(endings, key=len)]
            elif posixpath.basename(path) == source:
                self._by_number[number] = None

    def listed(self) -> list[Site]:
        return list(self._numbers)

    def _number(self, file: str | None, line: str) -> int:
        if int(line) and len(self._numbers) < 1 << SITE_BITS:
            self._numbers.setdefault((file, int(line)), len(self._numbers))
        return self._numbers.get((file, int(line)), 0)

    def of(self, loc: str, previous: int) -> int:
        """The innermost of the user's lines that a `.loc` stands for."""
        directive, _, comment = loc.partition("//")
        places = _PLACE.findall(directive)
        if not places:
            return previous
        if places[0][0] in self._by_number:
            return self._number(self._by_number[places[0][0]], places[0][1]) or previous
        if len(places) > 1:
            caller = places[-1]
            is_own = caller[0] in self._by_number
            site = (
                self._number(self._by_number[caller[0]], caller[1]) if is_own else self._inlined.get(caller, previous)
            )
            self._inlined[places[0]] = site
            return site
        for name, line in _MENTION.findall(comment)[1:]:  # Triton names the callers only in a comment
            if name in self._by_name:
                return self._number(self._by_name[name], line)
        return previous
