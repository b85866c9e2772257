"""Where a live object was written, and what the names around it mean now."""

import ast
import contextlib
import inspect
import linecache
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_TESTS = re.compile(r"test_.*|.*_test|conftest|__main__")
# A service runs its sources under these names.
_TAKEN = ("kernel", "reference")
_TESTING = re.compile(r"^[ \t]*(?:import|from) (?:kverify|pytest)\b", re.MULTILINE)


class NoSourceError(Exception):
    pass


@dataclass(frozen=True)
class File:
    name: str
    text: str

    @property
    def tree(self) -> ast.Module:
        return _parsed(self.text)


@lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _file(name: str, namespace: dict[str, Any]) -> File:
    if name == "<string>" and sys.argv[:1] == ["-c"] and namespace.get("__name__") == "__main__":
        return File(name, sys.orig_argv[-len(sys.argv)])
    linecache.checkcache(name)  # a module may have been reloaded
    return File(name, "".join(linecache.getlines(name, namespace)))


@dataclass(frozen=True)
class Scope:
    file: File
    functions: tuple[Function, ...]
    """Those around the place, from the innermost."""
    locals: Mapping[str, Any]
    """As far as they are still known."""
    globals: dict[str, Any]

    def is_local(self, name: str) -> bool:
        return any(name in _assigned(each) for each in self.functions)

    def value(self, name: str) -> Any:
        """Raises `KeyError`."""
        return self.locals[name] if name in self.locals or self.is_local(name) else self.globals[name]

    def statements(self, name: str) -> tuple["Scope", list[ast.stmt]]:
        """Those of the function or the module that owns a name."""
        for at, function in enumerate(self.functions):
            if name in _assigned(function):
                return replace(self, functions=self.functions[at:]), list(statements_of(function))
        return replace(self, functions=(), locals={}), list(statements_of(self.file.tree))


def statements_of(node: ast.AST) -> Iterator[ast.stmt]:
    """In order, through `if`, `with` and the like."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, Function | ast.ClassDef | ast.expr):
            yield from statements_of(child)


def bound_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Import(names) | ast.ImportFrom(names=names):
            return [each.asname or each.name.partition(".")[0] for each in names]
    parts = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr | ast.withitem)]
    return [each.id for part in parts for each in _targets(part)]


def _targets(node: ast.AST) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node
    elif isinstance(node, ast.Tuple | ast.List | ast.Starred | ast.withitem):
        for child in ast.iter_child_nodes(node):
            yield from _targets(child)


@lru_cache(maxsize=64)
def _assigned(function: Function) -> set[str]:
    statements = list(statements_of(function))
    names = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    names |= {name for each in statements for name in bound_by(each)}
    return names - {name for each in statements if isinstance(each, ast.Global) for name in each.names}


def first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _walk(
    nodes: Iterable[ast.AST], around: tuple[Function, ...] = ()
) -> Iterator[tuple[ast.AST, tuple[Function, ...]]]:
    for child in nodes:
        yield child, around
        if isinstance(child, Function):  # its decorators and defaults lie outside it
            body = child.body if isinstance(child.body, list) else [child.body]
            yield from _walk([child.args, *getattr(child, "decorator_list", ())], around)
            yield from _walk(body, (child, *around))
        else:
            yield from _walk(ast.iter_child_nodes(child), around)


@lru_cache(maxsize=32)
def _definitions(file: File) -> list[tuple[Function | ast.ClassDef, tuple[Function, ...]]]:
    return [(node, around) for node, around in _walk(file.tree.body) if isinstance(node, Function | ast.ClassDef)]


def _is_compiled_to(node: Function | ast.ClassDef, code: CodeType) -> bool:
    if first_line(node) != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
        return False
    if not isinstance(node, ast.Lambda):
        return True
    # Several may share a line, so go by the columns of its instructions.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    spans = [((line, left), (last, right)) for line, last, left, right in code.co_positions() if left or right]
    if not spans:  # Python 3.12 gives a constant none
        return isinstance(node.body, ast.Constant) and repr(node.body.value) == repr(code.co_consts[-1])
    return all(start <= first and last <= end for first, last in spans)


def _locate(code: CodeType, namespace: dict[str, Any]) -> tuple[File, Function | ast.ClassDef, tuple[Function, ...]]:
    file = _file(code.co_filename, namespace)
    found = [each for each in _definitions(file) if _is_compiled_to(each[0], code)]
    if not found or len({each[1] for each in found}) < len(found):
        raise NoSourceError
    return file, *found[-1]


def cells(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    return values


def callers() -> list[FrameType]:
    frames, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").partition(".")[0] != "kverify":
            frames.append(frame)
    return frames


def _scope(file: File, around: tuple[Function, ...], kept: dict[str, Any], namespace: dict[str, Any]) -> Scope:
    """A closure keeps what its body uses. What its decorators use lives only while the outer function runs."""
    running: dict[str, Any] = {}
    for frame in reversed(callers()):
        if frame.f_code.co_filename == file.name and any(_is_compiled_to(each, frame.f_code) for each in around):
            running |= frame.f_locals
    return Scope(file, around, running | kept, namespace)


def of_function(function: FunctionType) -> tuple[Function, Scope]:
    """Raises `NoSourceError`."""
    file, node, around = _locate(function.__code__, function.__globals__)
    assert not isinstance(node, ast.ClassDef)
    return node, _scope(file, around, cells(function), function.__globals__)


def of_class(kind: type) -> tuple[ast.ClassDef, Scope]:
    """Raises `NoSourceError`."""
    members = [layers(getattr(each, "fget", each))[-1] for each in vars(kind).values()]
    methods = [
        each
        for each in members
        if isinstance(each, FunctionType) and each.__code__.co_qualname.startswith(f"{kind.__qualname__}.")
    ]
    namespace = methods[0].__globals__ if methods else getattr(sys.modules.get(kind.__module__), "__dict__", {})
    file = _file(methods[0].__code__.co_filename if methods else namespace.get("__file__", "<string>"), namespace)
    lines = [each.__code__.co_firstlineno for each in methods[:1]]
    for node, around in reversed(_definitions(file)):
        holds_methods = all(node.lineno <= line <= (node.end_lineno or 0) for line in lines)
        in_place = [getattr(each, "name", "") for each in around] == re.findall(r"(\w+)\.<locals>", kind.__qualname__)[
            ::-1
        ]
        if isinstance(node, ast.ClassDef) and node.name == kind.__name__ and holds_methods and in_place:
            kept = {each.__name__: each for each in kind.__bases__ if "<locals>" in each.__qualname__}
            kept |= {name: value for each in methods for name, value in cells(each).items()}
            return node, _scope(file, around, kept, namespace)
    raise NoSourceError


def of_frame(frame: FrameType) -> Scope:
    with contextlib.suppress(NoSourceError):
        file, node, around = _locate(frame.f_code, frame.f_globals)
        return Scope(
            file, around if isinstance(node, ast.ClassDef) else (node, *around), frame.f_locals, frame.f_globals
        )
    return Scope(_file(frame.f_code.co_filename, frame.f_globals), (), {}, frame.f_globals)


def of_module(module: ModuleType) -> Scope:
    return Scope(_file(getattr(module, "__file__", None) or "", vars(module)), (), {}, vars(module))


def layers(value: Any) -> list[Any]:
    """From a decorated function in to the plain one: through `functools.wraps`, Triton, Numba and custom ops."""
    found = [value]
    while len(found) < 20 and not isinstance(value := found[-1], type | ModuleType):
        if isinstance(value, staticmethod | classmethod):
            found.append(value.__func__)
            continue
        is_library = type(value).__module__.partition(".")[0] in ("triton", "numba", "torch")
        names = (*(("fn", "py_func", "_init_fn") if is_library else ()), "__wrapped__")
        own = getattr(value, "__dict__", {})
        if not (inner := [own[name] for name in names if callable(own.get(name))]):
            break
        found.append(inner[0])
    return found


def is_installed(module: ModuleType) -> bool:
    is_library = module.__name__.partition(".")[0] in ("torch", "triton", *sys.stdlib_module_names)
    return is_library or any(each.endswith("-packages") for each in Path(vars(module).get("__file__") or "").parts)


def is_importable(module: ModuleType | None) -> bool:
    """Whether a service can import it by its name. Tests and scripts do work of their own, so only parts are copied."""
    if module is None or sys.modules.get(name := module.__name__) is not module:
        return False
    top = name.partition(".")[0]
    if name in _TAKEN or _TESTS.fullmatch(name.rpartition(".")[2]) or top not in sys.modules:
        return False
    if is_installed(module):
        return True
    if not (file := getattr(module, "__file__", None)):
        return top != name or hasattr(module, "__path__")
    if not file.endswith(".py"):  # an extension that was built on the spot is not on the path
        return top != name or PathFinder.find_spec(name) is not None
    is_named_so = (
        "/".join(Path(file).with_suffix("").parts).removesuffix("/__init__").endswith("/" + name.replace(".", "/"))
    )
    is_running = getattr(module.__spec__, "_initializing", False)
    return is_named_so and not is_running and not _TESTING.search(of_module(module).file.text)
