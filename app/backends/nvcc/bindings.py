"""Recognises the C++ that `load_inline` most often gets: some declarations, and PyTorch's bindings for them."""

import re

from app.backends.c.text import DIRECTIVE, without_comments

_HARMLESS_DIRECTIVE = re.compile(r"\s*#\s*(?:line\b.*|include\s*<(?:torch/extension\.h|vector|string|tuple)>\s*)")
_DECLARATION = re.compile(r"\s*(?!using|typedef|template)\w[\w\s:<>,&*]*?\b(\w+)\s*\([\w\s:<>,&*]*\)\s*")
_MODULE = re.compile(r"\s*PYBIND11_MODULE\s*\([\w\s,]*\)\s*\{[^{}]*\}\s*\Z")


def only_binds(cpp: str, cuda: str) -> bool:
    """Then the two build as one file, with `cpp` first, just if they build apart."""
    code, definitions = without_comments(cpp), without_comments(cuda)
    if "<torch/extension.h>" not in code or not all(map(_HARMLESS_DIRECTIVE.fullmatch, DIRECTIVE.findall(code))):
        return False
    declarations, is_bound = _MODULE.subn("", DIRECTIVE.sub("", code))
    found = [_DECLARATION.fullmatch(each) for each in declarations.split(";") if each.strip()]
    return bool(is_bound) and all(each and _is_only_defined(each[1], definitions) for each in found)


def _is_only_defined(name: str, code: str) -> bool:
    """A call might rest on the other file's declaration, and an inline function is not there for other files."""
    heads = [each for each in re.split("[;{}]", code) if re.search(rf"\b{name}\b", each)]
    return len(heads) == 1 and not re.search(r"inline|constexpr", heads[0])
