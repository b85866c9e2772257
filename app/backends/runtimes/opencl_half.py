"""Many OpenCL files hold a kernel for each dtype, and a platform with no `half` would refuse them whole."""

import re

_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_KERNEL = re.compile(r"^[ \t]*+(?:__)?kernel\b[^;{}#]{0,200}?\bvoid\s++(?P<name>\w++)[^;{}#]{0,5000}+\{", re.MULTILINE)
_HALF = re.compile(r"\bhalf\d*\b")


def without_half_kernels(source: str, entry: str) -> str:
    """Without the other kernels that use `half`. Every line keeps its number, and every directive stays."""
    code = _COMMENT.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source)
    kept, done = [], 0
    while kernel := _KERNEL.search(code, done):
        stop = _closing(code, kernel.end())
        text = source[kernel.start() : stop]
        if kernel["name"] != entry and _HALF.search(code, kernel.start(), stop):
            lines = code[kernel.start() : stop].split("\n")
            text = "\n".join(line if line.lstrip().startswith("#") else "" for line in lines)
        kept += [source[done : kernel.start()], text]
        done = stop
    return "".join([*kept, source[done:]])


def _closing(code: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(code, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.end()
    return len(code)
