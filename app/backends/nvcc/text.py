"""Blanking parts of C++ text, so that all else keeps its line and its place."""

import re

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|\bR"([^\s(]{0,16})\(.*?(?:\)\1"|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*+"?|(?<!\w)'(?:\\.\w{0,8}|[^'\\\n])'""",
    re.DOTALL,
)
DIRECTIVE = re.compile(r"^[ \t]*+#(?:\\\r?\n|[^\n])*+", re.MULTILINE)


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def without_comments(text: str) -> str:
    """Or strings."""
    return _COMMENT_OR_STRING.sub(lambda found: blank(found[0]), text)
