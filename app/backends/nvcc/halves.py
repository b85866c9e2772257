"""Cuts a PyTorch extension's CUDA source into the device's half and the host's.

nvcc reads PyTorch's headers three times, and can't use a precompiled header. So it only gets the kernels, and the
host's compiler gets the rest, in which a kernel is a function that the other half defines. That is what nvcc does
itself. The cut goes by the text alone. Where it is wrong a half does not compile, and nvcc gets the whole source.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from app.backends.c.text import DIRECTIVE, blank, only_directives, past_closing, without_comments

_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w:\s]*|extern\s*)")
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>")
_ATTRIBUTE = re.compile(r"\b(?:__launch_bounds__|__align__|alignas|__attribute__)\s*\((?:[^()]|\([^()]*\))*\)")
_NOT_IN_A_DECLARATION = re.compile(rf"\b__global__\b|{_ATTRIBUTE.pattern}")
_LINKAGE = re.compile(r"\b(?:static|inline|__inline__|__forceinline__)\b")
_TORCH_ON_HOST = re.compile(r"\b(?:torch|at|c10|py|pybind11)\b(?!::(?:Half|BFloat16|\w*Accessor|\w*_type|\w*Traits))")
_HOST_HEADER = re.compile(
    r'\s*#\s*include\s*[<"](?!.*\.cuh|c10/(?:util|macros)/|.*(?:AccumulateType|OpMathType|MathCompat|NumericUtils))'
    r"(?:torch|ATen|c10|pybind11)/"
)
_DEVICE_HEADER = re.compile(
    r'\s*#\s*include\s*[<"](?:cub/|cooperative_groups|mma\.h|cuda_pipeline|cuda/|curand_kernel|(?:ATen|THC)/.*\.cuh'
    r"|c10/cuda/CUDAMathCompat|device_launch_parameters|device_functions|sm_\d\d)"
)
_COMPILE_TIME = re.compile(r"\bconst(?:expr|eval)\b")
_VARIABLE = re.compile(r"(?P<type>[\w:\s*<>]*?)\b(?P<name>\w+)\s*(?P<extents>(?:\[[^\]]+\]\s*)*)(?:=[^;]*)?;")
_SPACES = ("__global__", "__device__", "__constant__", "__shared__", "__managed__", "__host__")
_TORCH_MACROS = {"C10_DEVICE": "__device__", "C10_HOST_DEVICE": "__host__ __device__"}


class Halves(NamedTuple):
    device: str
    host: str
    templates: frozenset[str]
    """The names of the kernels that the host's half has to ask for."""


class _Declaration(NamedTuple):
    start: int
    body: int
    """Where its first brace is, or else its semicolon."""
    end: int
    is_function: bool


class _Half:
    def __init__(self, text: str) -> None:
        self._text = text
        self._edits: dict[int, tuple[int, str]] = {}

    def replace(self, start: int, end: int, new: str = "") -> None:
        self._edits[start] = (end, new + only_directives(self._text[start:end]))

    def drop(self, start: int, end: int) -> None:
        self._edits[start] = (end, blank(self._text[start:end]))

    def __str__(self) -> str:
        parts, done = [], 0
        for start, (end, new) in sorted(self._edits.items()):
            if start >= done:
                parts += [self._text[done:start], new]
                done = end
        return "".join(parts) + self._text[done:]


def cut(source: str) -> Halves:
    """Raises `ValueError` if its brackets don't match."""
    source = _with_named_namespaces(source)
    plain = without_comments(source)
    code = DIRECTIVE.sub(lambda found: blank(found[0]), plain)
    macros = _TORCH_MACROS | dict(re.findall(r"#\s*define\s+(\w+)[ \t]+(.*__(?:device|host)__.*)", plain))
    device, host, templates = _Half(source), _Half(source), set()
    for directive in DIRECTIVE.finditer(source):
        for half, header in ((device, _HOST_HEADER), (host, _DEVICE_HEADER)):
            if header.match(directive[0]):
                half.drop(*directive.span())
    for start, body, end, is_function in _declarations(code, 0, len(code)):
        head, text = code[start:body], code[start:end]
        spaces = _spaces(head, macros)
        if "__global__" in spaces:
            _kernel(code, start, body, end, device, host)
            if "template" in head:
                templates.update(re.findall(r"(\w+)\s*(?:<[^(]*>\s*)?\(", _bare(head))[:1])
        elif spaces and "__host__" not in spaces:
            host.replace(start, end, "" if is_function else _variable(text, end, device))
        elif spaces or (_COMPILE_TIME.search(head) if is_function else _spaces(text, macros)):
            _members(code, body, end, macros, host)
        elif is_function or _TORCH_ON_HOST.search(text) or not _names_a_type_or_constant(head):
            device.replace(start, end)
    return Halves(str(device), _with_plain_launches(str(host)), frozenset(templates))


def _with_named_namespaces(source: str) -> str:
    """Or the halves could not see each other's kernels."""
    for found in reversed(list(re.finditer(r"\bnamespace(?=\s*\{)", without_comments(source)))):
        source = f"{source[: found.start()]}inline namespace anonymous{source[found.end() :]}"
    return source


def _bare(head: str) -> str:
    return _ATTRIBUTE.sub(" ", _TEMPLATE_HEAD.sub(" ", head))


def _spaces(head: str, macros: dict[str, str]) -> set[str]:
    words = re.findall(r"\w+", re.sub(r"\w+", lambda found: macros.get(found[0], found[0]), head))
    return set(words).intersection(_SPACES)


def _names_a_type_or_constant(head: str) -> bool:
    words = r"const|constexpr|using|typedef|struct|class|union|enum|namespace|concept|static_assert"
    return bool(re.search(rf"\b(?:{words})\b", _bare(head).partition("(")[0]))


def _declarations(code: str, start: int, end: int) -> Iterator[_Declaration]:
    """Those in namespaces too."""
    position, body = start, None
    while mark := re.compile(r"[;{(]").search(code, position, end):
        position = mark.end() if mark[0] == ";" else past_closing(code, mark.start())
        if mark[0] == "(":
            continue
        body = mark.start() if body is None else body
        head = code[start:body]
        is_function = bool(re.match(r"(?:[^=(]|operator\s*\S*=)*\(", _bare(head)))
        if mark[0] == "{" and _SCOPE.fullmatch(head):
            yield from _declarations(code, mark.end(), position - 1)
        elif mark[0] == ";" or is_function:
            is_alias = re.match(r"\s*(?:typedef|static_assert)\b", head)
            yield _Declaration(body - len(head.lstrip()), body, position, is_function and not is_alias)
        else:
            continue
        start, body = position, None


def _kernel(code: str, start: int, body: int, end: int, device: _Half, host: _Half) -> None:
    for word in _LINKAGE.finditer(code, start, body):
        device.drop(*word.span())
        host.drop(*word.span())
    for word in _NOT_IN_A_DECLARATION.finditer(code, start, body):
        host.drop(*word.span())
    host.replace(body, end, ";")


def _variable(declaration: str, end: int, device: _Half) -> str:
    """What stands for a device's variable on the host. The runtime knows it by its address in the device's half."""
    found = _VARIABLE.fullmatch(re.sub(r"\b(?:__device__|__constant__|static)\b", " ", _bare(declaration)).strip())
    if not found or re.search(r"\b(?:__shared__|__managed__|constexpr|const)\b", declaration):
        return ""
    name, kind = found["name"], " ".join(f"{found['type']} (*){found['extents']}".split())
    device.replace(end, end, f" void *kverify_address_of_{name}() {{ return (void *)&{name}; }}")
    return f"void *kverify_address_of_{name}(); static auto &{name} = *({kind})kverify_address_of_{name}();"


def _members(code: str, body: int, end: int, macros: dict[str, str], host: _Half) -> None:
    """A class keeps its device functions on the host too, since they may decide how it is passed."""
    if code[body] == "{" and code[end - 1] == ";":
        for each in _declarations(code, body + 1, past_closing(code, body) - 1):
            if code[each.body] == "{" and _spaces(code[each.start : each.body], macros) == {"__device__"}:
                host.replace(each.body, each.end, "{ __builtin_trap(); }")


def _with_plain_launches(host: str) -> str:
    """As nvcc writes them."""
    code = without_comments(host)
    for launch in reversed(list(re.finditer(r"<<<(.*?)>>>(?=[\s\\]*\()", code, re.DOTALL))):
        start = len(code[: launch.start()].rstrip(" \t\n\\"))
        depth = 0
        while start and (depth or re.match(r"[\w:#>]", code[start - 1])):
            start -= 1
            depth += {">": 1, "<": -1}.get(code[start], 0)
        kernel, configuration = host[start : launch.start()], host[launch.start(1) : launch.end(1)]
        host = f"{host[:start]}__cudaPushCallConfiguration({configuration}) ? (void)0 : {kernel}{host[launch.end() :]}"
    return host
