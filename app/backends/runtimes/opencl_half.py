"""Many OpenCL files hold a kernel for each dtype, and a platform with no `half` would refuse them whole."""

import re

from app.backends.c.text import only_directives, past_closing, without_comments

_KERNEL = re.compile(r"^[ \t]*+(?:__)?kernel\b[^;{}#]{0,200}?\bvoid\s++(?P<name>\w++)[^;{}#]{0,5000}+\{", re.MULTILINE)
_HALF = re.compile(r"\bhalf\d*\b")


def without_half_kernels(source: str, entry: str) -> str:
    """Without the other kernels that use `half`. Every line keeps its number, and every directive stays."""
    code = without_comments(source)
    kept, done = [], 0
    while kernel := _KERNEL.search(code, done):
        try:
            stop = past_closing(code, kernel.end() - 1)
        except ValueError:  # the compiler says where
            break
        text = source[kernel.start() : stop]
        if kernel["name"] != entry and _HALF.search(code, kernel.start(), stop):
            text = only_directives(text)
        kept += [source[done : kernel.start()], text]
        done = stop
    return "".join([*kept, source[done:]])
