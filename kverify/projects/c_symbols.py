"""Which names a C-family text defines, and which others each of them uses.

It goes by tokens and evaluates no `#if`. A mistake here sends a source too many or too few, and changes no verdict.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from kverify.projects.c_text import COMMENT_OR_STRING

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)(.*)", re.MULTILINE)
_TOKEN = re.compile(r"\b[A-Za-z_]\w*|[{}(;=\[]")
_TYPES = ("struct", "class", "union", "enum")
_UNSHARED = {"static", "typedef", "using", "template"}


class Symbols(NamedTuple):
    uses: dict[str, set[str]]
    """By each function, variable, macro and class that is defined."""
    exported: set[str]


def names_in(text: str) -> set[str]:
    return set(_TOKEN.findall(COMMENT_OR_STRING.sub(" ", text)))


@lru_cache(maxsize=256)
def symbols_of(text: str) -> Symbols:
    code = COMMENT_OR_STRING.sub(" ", text.replace("\\\n", " "))
    found = Symbols(defaultdict(set), set())
    for directive, rest in _DIRECTIVE.findall(code):
        if directive == "define" and (words := _TOKEN.findall(rest)):
            found.uses[words[0]].update(words)
    head: list[str] = []
    body: list[str] = []
    depth = 0
    for token in _TOKEN.findall(_DIRECTIVE.sub("", code)):
        if not depth and token == "{" and ("namespace" in head or head[-1:] == ["extern"]):
            head = []
            continue
        if depth or token == "{":
            depth += (token == "{") - (token == "}")
            body.append(token)
        elif token not in ";}":
            head.append(token)
        if not depth and token in ";}":
            _declare(found, head, body)
            head, body = [], []
    return found


def _declare(found: Symbols, head: list[str], body: list[str]) -> None:
    before = head[: min((head.index(each) for each in "=[" if each in head), default=len(head))]
    shared = _UNSHARED.isdisjoint(before)
    if "(" in before:
        names = [name for name, after in pairwise(before) if after == "(" and not name.startswith("__")] if body else []
    elif len(before) > 1 and before[-2] in _TYPES:
        names, shared = before[-1:], False
    else:
        names = before[-1:] if len(before) > 1 and "extern" not in before else []
    for name in names:
        found.uses[name].update(head, body)
    found.exported.update(names if shared else ())


class Reach:
    """The names that some first ones lead to, through the texts that have been added."""

    def __init__(self, start: Iterable[str]) -> None:
        self._uses: dict[str, set[str]] = {}
        self._reached = set(start)
        self.missing = set(self._reached)
        """Those that no text defines."""

    def add(self, text: str) -> None:
        defined = symbols_of(text).uses
        for name, used in defined.items():
            self._uses.setdefault(name, set()).update(used)
        self.missing.difference_update(defined)
        waiting = [name for name in defined if name in self._reached]
        while waiting:
            name = waiting.pop()
            if name not in self._uses:
                self.missing.add(name)
            waiting += (new := self._uses.get(name, set()) - self._reached)
            self._reached |= new
