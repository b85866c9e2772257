"""What is no code in a C-family text."""

import re

COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*+|/\*.*?(?:\*/|\Z)|\bR"(?P<fence>[^\s(]{0,16})\(.*?(?:\)(?P=fence)"|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*+"?|(?<!\d)'(?:\\.\w{0,8}|[^'\\\n])'""",
    re.DOTALL,
)
