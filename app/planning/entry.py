"""Which function to call, where a request does not say."""

import re
from functools import lru_cache

from app.schemas.request import Kernel, Request

_PYTHON_FUNCTION = re.compile(r"^def[ \t]+(\w+)", re.MULTILINE)
_C_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_C_FUNCTION = re.compile(r"\b(\w++)\s*+\([^;{}()]*+\)\s*+(?:noexcept\s*+)?\{")
_C_KEYWORDS = ("if", "for", "while", "switch", "catch", "constexpr")


def default_entry(request: Request, kernel: Kernel, op: str) -> str:
    """`kernel` if the source defines it, else the function named like the op or the reference, else its only one."""
    namesake = op if request.op else _named_as(request)
    names = _functions(kernel.language, kernel.source)
    if found := next((name for name in ("kernel", namesake) if name in names), None):
        return found
    # A signature with brackets of its own, or one that a macro writes, is not seen above.
    mentioned = re.search(rf"\bvoid\s+({namesake}|kernel)\s*\(", kernel.source)
    return mentioned[1] if mentioned else names[0] if len(names) == 1 else "kernel"


def _named_as(request: Request) -> str:
    return request.reference.entry if request.reference and request.reference.entry != "reference" else "kernel"


@lru_cache(maxsize=4)
def _functions(language: str, source: str) -> list[str]:
    if language in ("python", "triton", "tvm"):
        defined = _PYTHON_FUNCTION.findall(source)
    else:
        defined = _C_FUNCTION.findall(_C_COMMENT.sub(" ", source))
    return [name for name in dict.fromkeys(defined) if name not in _C_KEYWORDS]
