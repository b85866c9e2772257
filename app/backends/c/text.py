"""Reading C-family text without a compiler. Whatever is blanked, all else keeps its line and its place."""

import re

from kverify.projects.c_text import COMMENT_OR_STRING

DIRECTIVE = re.compile(r"^[ \t]*+#(?:\\\r?\n|[^\n])*+", re.MULTILINE)


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def without_comments(text: str) -> str:
    """Or strings."""
    return COMMENT_OR_STRING.sub(lambda found: blank(found[0]), text)


def only_directives(text: str) -> str:
    """They hold beyond the braces around them, all but `#pragma`."""
    rest = blank(text)
    for each in DIRECTIVE.finditer(without_comments(text)):
        if "pragma" not in each[0]:
            rest = rest[: each.start()] + text[each.start() : each.end()] + rest[each.end() :]
    return rest


def past_closing(code: str, opening: int) -> int:
    """The position after the bracket that matches. Raises `ValueError` if there is none."""
    depth = 0
    for bracket in re.compile(r"[{}()]").finditer(code, opening):
        depth += 1 if bracket[0] in "{(" else -1
        if not depth:
            return bracket.end()
    raise ValueError("a bracket is never closed")
