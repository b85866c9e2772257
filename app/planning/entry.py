"""Which function to call, where a request does not say."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from app.backends.c.text import DIRECTIVE
from app.planning.libraries import functions_of
from app.schemas.kernel import Kernel
from app.schemas.request import Request
from kverify.projects.c_text import COMMENT_OR_STRING
from ops.errors import SpecError, shown
from ops.own import task_file

_PYTHON_LANGUAGES = ("python", "triton", "tvm", "torch")
_OTHER_NAMES = ("custom_kernel", "Model", "reference")
"""gpu-mode's entry, and those of a reference that is verified against itself."""
_PYTHON_FUNCTION = re.compile(r"^def[ \t]+(\w+)", re.MULTILINE)
_PYTHON_NOT_CODE = re.compile(r'#[^\n]*|""".*?(?:"""|\Z)', re.DOTALL)
_C_OPEN_SCOPE = re.compile(r"(?:\bnamespace\b\s*+(?P<name>[\w:]*+)|\bextern)\s*+\Z")
_C_NOT_A_NAME = re.compile(r"__\w+__|__attribute|__declspec|noexcept|decltype|alignas|requires|throw")
_CALL = re.compile(r"\b(\w++)\s*+(?:<[\w\s,:]{0,200}+>\s*+)?\(")
_MARK_OF_A_KERNEL = {
    "cuda": re.compile(r"\b__global__\b"),
    "opencl": re.compile(r"\b(__)?kernel\b"),
    "triton": re.compile(r"^@(triton\.)?jit\b", re.MULTILINE),
}
_MARK_OF_A_HELPER = re.compile(r"\b(static|inline|__device__)\b")


class _Function(NamedTuple):
    name: str
    head: str
    """What comes before its name."""
    is_called: bool


def entry_of(request: Request, kernel: Kernel, op: str, libraries: Sequence[Path] = ()) -> str:
    """`kernel` if there is one, else the function named like the op or the reference, else the only kernel."""
    usual = ("kernel", op if request.op else _named_as(request))
    if not kernel.source:
        return _exported(kernel.entry, usual, [name for each in libraries for name in functions_of(each)])
    if kernel.entry:
        return kernel.entry
    known = ("ModelNew", *usual, *_OTHER_NAMES) if kernel.language == "torch" else ()
    if found := next((name for name in known if _is_host_code(kernel, name)), None):
        return found
    functions = _functions(kernel.language, kernel.source)
    kernels = set(_kernels(kernel.language, functions))
    if found := next(
        (each.name for name in usual for each in functions if _answers_to(name, each, kernel, kernels)), None
    ):
        return found
    # An OpenCL platform lists its kernels, which is surer.
    if len(names := {each.name for each in kernels}) == 1 and kernel.language != "opencl":
        return names.pop()
    # A signature that a macro writes is not seen above.
    mentioned = re.search(rf"\bvoid\s+({'|'.join(map(re.escape, usual))})\s*\(", kernel.source)
    return mentioned[1] if mentioned else "kernel"


def _is_host_code(kernel: Kernel, name: str) -> bool:
    on_device = (
        each.name for each in _functions("torch", kernel.source) if _MARK_OF_A_KERNEL["triton"].search(each.head)
    )
    return name.isidentifier() and task_file.defines(kernel.source, name) and name not in on_device


def _named_as(request: Request) -> str:
    entry = request.reference and request.reference.entry
    return entry if entry and entry != "reference" else "kernel"


def _exported(entry: str | None, usual: Sequence[str], names: Sequence[str]) -> str:
    if entry and (entry in names or not names):
        return entry
    if not entry and (found := [name for name in usual if name in names] or names[: len(names) == 1]):
        return found[0]
    similar = [name for name in names if (entry or "") in name] or names
    there = ", ".join(map(shown, similar[:5])) + ", ..." * (len(similar) > 5)
    problem = f"the library exports no function {shown(entry)}" if entry else "is required for this library"
    raise SpecError("kernel.entry", f"{problem}; it has {there or 'none'}")


def _answers_to(name: str, function: _Function, kernel: Kernel, kernels: Collection[_Function]) -> bool:
    """A helper is often named like the op: `float gelu(float)`, or the Python that launches a Triton kernel."""
    if function.name.rpartition("::")[2] != name:
        return False
    if function in kernels or not kernels:
        return True
    if mark := _MARK_OF_A_KERNEL.get(kernel.language):
        is_launcher = kernel.language == "cuda" and not ("__device__" in function.head or kernel.grid or kernel.block)
        return is_launcher or (bool(mark.search(function.head)) and not function.is_called)
    return name == "kernel" or kernel.language in _PYTHON_LANGUAGES or "void" in function.head or not function.is_called


def _kernels(language: str, functions: Sequence[_Function]) -> list[_Function]:
    """Without the helpers. Each sign of one counts only if it leaves a function."""
    mark = _MARK_OF_A_KERNEL.get(language)
    left = [each for each in functions if each.name != "main"]
    if mark:
        left = [each for each in left if mark.search(each.head)] or left
    elif language == "torch":
        left = [each for each in left if not _MARK_OF_A_KERNEL["triton"].search(each.head)] or left
    elif language not in _PYTHON_LANGUAGES:
        left = [each for each in left if not _MARK_OF_A_HELPER.search(each.head)] or left
    return [each for each in left if not each.is_called] or left


@lru_cache(maxsize=4)
def _functions(language: str, source: str) -> list[_Function]:
    read = _python_functions if language in _PYTHON_LANGUAGES else _c_functions
    found = list(read(source.removeprefix("\ufeff")))
    calls = Counter(call for name, _, body in found if name != "main" for call in {*_CALL.findall(body)} - {name})
    return [_Function(name, head, name.rpartition("::")[2] in calls) for name, head, _ in found]


def _python_functions(source: str) -> Iterator[tuple[str, str, str]]:
    """Each one's name, the text before it with its decorators, and the text up to the next."""
    parts = _PYTHON_FUNCTION.split(_PYTHON_NOT_CODE.sub("", source))
    return zip(parts[1::2], parts[::2], parts[2::2], strict=False)


def _c_functions(source: str) -> Iterator[tuple[str, str, str]]:
    """Each one's name with its namespaces, what comes before that, and its body."""
    code = DIRECTIVE.sub(" ", COMMENT_OR_STRING.sub(" ", source))
    scopes: list[str] = []
    depth = start = body = 0
    # A last function that lacks its brace is still found, so that the compiler's error is about that.
    for mark in re.finditer(r"[{};]|\Z", code):
        if depth:
            depth = depth + (mark[0] == "{") - (mark[0] == "}") if mark[0] else 0
            if not depth and (named := _c_name(code[start:body])):
                yield "::".join([*filter(None, scopes), named[0]]), named[1], code[body : mark.end()]
        elif mark[0] == "{" and (scope := _C_OPEN_SCOPE.search(code, start, mark.start())) and len(scopes) < 16:
            scopes.append((scope["name"] or "")[:100])
        elif mark[0] == "{":
            depth, body = 1, mark.start()
        elif mark[0] == "}":
            del scopes[-1:]
        if not depth:
            start = mark.end()


def _c_name(signature: str) -> tuple[str, str] | None:
    """The last word that opens an outermost bracket, and what comes before it."""
    depth, found = 0, None
    for token in re.finditer(r"\b(\w++)\s*+\(|[()]", signature):
        if token[1] and not depth and not _C_NOT_A_NAME.fullmatch(token[1]):
            found = token
        depth += -1 if token[0] == ")" else 1
    return (found[1], signature[: found.start()]) if found else None
