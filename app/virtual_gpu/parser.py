"""Splits PTX text into functions, variables and statements."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from app.virtual_gpu.datatypes import DTYPES
from app.virtual_gpu.errors import UnsupportedError
from app.virtual_gpu.sites import FILE_DIRECTIVE, Sites

_COMMENT = re.compile(r'("[^"\n]*"|\.loc\s[^\n]*)|//[^\n]*|/\*.*?\*/', re.DOTALL)
_SECTION = re.compile(r"^\s*\.section\s[^{]*\{[^}]*\}", re.MULTILINE)
_HEADER = re.compile(r"\.(?:version|target|address_size)\s[^\n]*")
_FUNCTION = re.compile(
    r"\s*(?:\.(?:visible|extern|weak)\s+)*\.(entry|func)\s*(?:\.attribute\s*\([^;{]*?\)\s*)?"
    r"(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^;{]*)([;{])"
)
_ITEM = re.compile(r"\s*(?:([{}])|\.loc\s([^\n]*)|([\w$%]+)\s*:(?!:)|([^;]*);)")
_STATEMENT = re.compile(r"(?:@(!?[\w$%]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s][^,]*")
_VARIABLE = re.compile(r"((?:\.[\w:]+(?:\([^)]*\))?\s*(?:\d+\s+)?)+)([^=]*)(?:=(.*))?", re.DOTALL)
_SPACES = ("reg", "param", "local", "shared", "const", "global")


@dataclass(eq=False)
class Variable:
    name: str
    space: str
    type: str
    size: int
    alignment: int
    initialiser: str | None
    is_dynamic: bool


@dataclass(eq=False)
class Scope:
    parent: "Scope | None"
    names: dict[str, Variable | int] = field(default_factory=dict)
    """Variables, and labels as the positions of their statements. `%r<9>` is filed under `%r<`."""

    def find(self, name: str) -> "tuple[Scope, Variable | int] | None":
        family = name.rstrip("0123456789") + "<"
        scope: Scope | None = self
        while scope:
            if (found := scope.names.get(name, scope.names.get(family))) is not None:
                return scope, found
            scope = scope.parent
        return None


@dataclass(slots=True)
class Statement:
    opcode: str
    operands: list[str]
    guard: str | None
    line: int
    scope: Scope


@dataclass
class Function:
    name: str
    is_entry: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: str
    statements: list[Statement] = field(default_factory=list)

    def limit(self, directive: str) -> list[int] | None:
        found = re.search(rf"\.{directive}\s+([\d,\s]+)", self.directives)
        return [int(each) for each in found[1].split(",")] if found else None


def _variables(text: str) -> list[Variable]:
    found = _VARIABLE.match(text.strip())
    words = re.findall(r"\w+", found[1]) if found else []
    space = next((each for each in words if each in _SPACES), None)
    if found is None or space is None:
        return []
    kind = next((each for each in words if each in DTYPES or each == "b128"), None)
    if kind is None:
        return []  # a texture, say: unsupported once it is used
    size = 16 if kind == "b128" else DTYPES[kind].itemsize
    size *= 4 if "v4" in words else 2 if "v2" in words else 1
    alignment = int(words[words.index("align") + 1]) if "align" in words and "ptr" not in words else size
    variables = []
    for each in found[2].split(","):
        name = re.split(r"\[|(?<=<)", each.strip())[0].strip()
        lengths = re.findall(r"\[\s*(\d*)\s*\]", each)
        count = math.prod(int(length or (found[3].count(",") + 1 if found[3] else 0)) for length in lengths)
        variables.append(Variable(name, space, kind, size * count, max(alignment, 1), found[3], "" in lengths))
    return variables


class Source:
    """A parsed module."""

    def __init__(self, ptx: str, source_file: str, files: Mapping[str, str]) -> None:
        text = _COMMENT.sub(lambda found: found[1] or "", _SECTION.sub("", ptx))
        self.is_python = source_file.endswith(".py")
        self.sites = Sites(text, source_file, files)
        self.scope = Scope(None)
        self.functions: dict[str, Function] = {}
        self.variables: list[Variable] = []
        self._text = _HEADER.sub("", FILE_DIRECTIVE.sub("", text)).rstrip("\0 \t\r\n")
        self._position = 0
        while self._position < len(self._text):
            if found := _FUNCTION.match(self._text, self._position):
                self._position = found.end()
                if found[6] == "{":
                    self._function(found)
            else:
                self._declare(self._next()[3] or "", self.scope)

    @cached_property
    def function_addresses(self) -> dict[str, int]:
        """What a pointer to each holds."""
        return {name: number for number, name in enumerate(self.functions, 1)}

    def _next(self) -> tuple[str | None, ...]:
        found = _ITEM.match(self._text, self._position)
        if found is None:
            rest = self._text[self._position : self._position + 60].strip()
            raise UnsupportedError(f"the virtual GPU can't read the PTX at {rest!r}")
        self._position = found.end()
        return found.groups()

    def _declare(self, text: str, scope: Scope) -> None:
        for variable in _variables(text):
            scope.names[variable.name] = variable
            if variable.space in ("global", "const"):
                self.variables.append(variable)

    def _function(self, header: re.Match[str]) -> None:
        results, parameters = (
            [each for part in (header[group] or "").split(",") for each in _variables(part)] for group in (2, 4)
        )
        function = self.functions[header[3]] = Function(header[3], header[1] == "entry", results, parameters, header[5])
        scope = Scope(self.scope, {each.name: each for each in (*results, *parameters)})
        line = 0
        while scope is not self.scope:
            brace, place, label, text = self._next()
            if brace:
                scope = Scope(scope) if brace == "{" else scope.parent or self.scope
            elif place:
                line = self.sites.of(place, line)
            elif label:
                scope.names[label] = len(function.statements)
            elif text and text.startswith(".branchtargets"):
                function.statements.append(Statement("branchtargets", _OPERAND.findall(text[14:]), None, line, scope))
            elif text and text[0] == ".":
                self._declare(text, scope)
            elif text:
                found = _STATEMENT.match(text)
                guard, opcode, rest = found.groups() if found else (None, text, "")
                operands = [each.strip() for each in _OPERAND.findall(rest)]
                function.statements.append(Statement(opcode, operands, guard, line, scope))
