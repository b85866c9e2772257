"""The modules that a Python source imports, found without running it."""

import ast
import contextlib
import importlib.util
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from kverify.projects import c_files
from kverify.projects.disk import MOST_FILES, Texts, absolute, is_file

_SERVICES_OWN = {
    *("torch", "triton", "numpy", "scipy", "numba", "ml_dtypes", "jax", "tvm", "tvm_ffi", "cuda", "sympy"),
    *("kverify", "pytest", "_pytest", "setuptools", "typing_extensions", "pydantic"),
    *sys.stdlib_module_names,
}
_KVERIFYS = [Path(__file__).parents[2] / name for name in ("app", "ops")]
_NOT_DATA = (".py", ".pyc", ".pyi", ".typed", ".md", ".rst", "", *c_files.SUFFIXES)
_LARGEST_INSTALLED = 12 << 20


def package_root(path: Path) -> Path:
    """The folder from which a file has its dotted name."""
    return next((each for each in path.parents if not is_file(each / "__init__.py")), path.parent)


class Imports:
    """`roots` are searched before this process's own import path."""

    def __init__(self, texts: Texts, roots: Sequence[Path]) -> None:
        self._texts, self._roots = texts, [str(each) for each in roots]
        self._homes: dict[str, list[Path]] = {}
        self._waiting: list[tuple[str, Path]] = []
        self.files: dict[str, Path] = {}
        """By their paths in the request."""

    def follow(self, text: str, name: str, folders: Sequence[Path]) -> None:
        """Adds all that a source leads to. It lies at `name` in the request, and was written in `folders`."""
        self._add_module(_package_of(name), certain=True)
        self._read(text, name, folders, is_source=True)
        while self._waiting:
            name, path = self._waiting.pop()
            self._read(self._texts[path], name, [path.parent], is_source=False)

    def name_of(self, path: Path) -> str | None:
        """For a file within a package that was found, or below a root."""
        homes = [each.parent for found in self._homes.values() for each in found if path.is_relative_to(each)]
        root = next((each for each in (*homes, *map(Path, self._roots)) if path.is_relative_to(each)), None)
        return path.relative_to(root).as_posix() if root else None

    def _read(self, text: str, name: str, folders: Sequence[Path], *, is_source: bool) -> None:
        package = _package_of(name)
        modules, words = _mentions(text)
        for module, certain in modules:
            loaded = [each for each in sorted(sys.modules) if each.startswith(f"{package}.")] if not module else []
            for each in loaded or [_resolved(module, package)]:
                self._add_module(each, certain=certain or is_source)
        for folder in folders:
            self._add_named_sources(words, name, folder)

    def _add_module(self, module: str, *, certain: bool) -> None:
        top, *inner = module.split(".")
        if top not in self._homes:
            homes = self._find(top)
            if any(map(_is_installed, homes)):
                if not certain:  # an optional dependency, which would lead to its own
                    return
                homes = homes if all(map(_can_travel, homes)) else []
            self._homes[top] = homes
        for home in self._homes[top]:
            if is_file(home):
                self._add_file(f"{top}.py", home)
            for depth in range(len(inner) + 1):
                path, name = home.joinpath(*inner[:depth]), "/".join([top, *inner[:depth]])
                if is_file(path / "__init__.py"):
                    self._add_file(f"{name}/__init__.py", path / "__init__.py")
                elif depth:
                    self._add_file(f"{name}.py", path.with_name(f"{path.name}.py"))

    def _add_file(self, name: str, path: Path) -> None:
        if name not in self.files and is_file(path) and path.resolve().suffix == ".py":
            self.files[name] = path
            self._waiting.append((name, path))

    def _find(self, top: str) -> list[Path]:
        """A module's file, or a package's folders."""
        if top in _SERVICES_OWN or not top.isidentifier():
            return []
        specs = [PathFinder.find_spec(top, self._roots)]
        with contextlib.suppress(ValueError, ImportError):
            specs.append(importlib.util.find_spec(top))
        # A folder with no __init__.py counts only where nothing else has the name.
        ranked = sorted(filter(None, specs), key=lambda spec: not spec.origin)
        return next((homes for homes in map(_homes, ranked) if not set(homes) & set(_KVERIFYS)), [])

    def _add_named_sources(self, words: list[str], name: str, folder: Path) -> None:
        """Such as the .cu file that an extension is built from, with its headers."""
        inner = ["", *(each for each in words if each.isidentifier())]
        named = (folder / within / each for each in words if Path(each).suffix in c_files.SUFFIXES for within in inner)
        for path in filter(is_file, map(absolute, named)):
            if path.resolve().suffix in c_files.SUFFIXES:
                includes = c_files.Includes(self._texts, path, [], {})
                includes.follow([path])
                for each in includes.files:
                    place = posixpath.relpath(each.as_posix(), folder.as_posix())
                    if not (place := posixpath.normpath(posixpath.join(name, "..", place))).startswith(".."):
                        self.files.setdefault(place, each)


def _homes(spec: ModuleSpec) -> list[Path]:
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [absolute(Path(each)) for each in places]


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def _can_travel(home: Path) -> bool:
    """An installed package with compiled code or data would not work in part, so the service needs its own."""
    size = 0
    for path in filter(is_file, [home] if is_file(home) else home.rglob("*")):
        size += path.stat().st_size if path.suffix == ".py" else 0
        if size > _LARGEST_INSTALLED or not (path.suffix in _NOT_DATA or path.stem in ("LICENSE", "NOTICE")):
            return False
    return True


def _nodes(tree: ast.Module) -> Iterator[tuple[ast.AST, bool]]:
    """Those that an import of the file may run, and whether each is one of its own statements."""
    waiting: list[tuple[ast.AST, bool]] = [(each, True) for each in tree.body]
    while waiting:
        node, certain = waiting.pop()
        yield node, certain
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith(("TYPE_CHECKING", "__name__ == '__main__'")):
            children = list(node.orelse)
        waiting += [(each, False) for each in children]


@lru_cache(maxsize=MOST_FILES)
def _mentions(text: str) -> tuple[list[tuple[str, bool]], list[str]]:
    """The modules that it imports, each with whether that is certain; and its strings that could be paths."""
    try:
        nodes = list(_nodes(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the service says where
        return [], []
    texts = {node.value for node, _ in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    words = sorted(each for each in texts if len(each) < 200 and each.isprintable() and each[:1] != "/")
    return [(module, certain) for node, certain in nodes for module in _imported(node)], words


def _imported(node: ast.AST) -> Iterator[str]:
    """An empty name is one that is computed. What this process has loaded of the package then stands for it."""
    match node:
        case ast.Import():
            yield from (each.name for each in node.names)
        case ast.ImportFrom():
            start = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (start + each.name for each in node.names)
        case ast.Call(ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"), [first, *_]):
            yield str(first.value) if isinstance(first, ast.Constant) else ""


def with_absolute_imports(text: str, name: str) -> str:
    """Of a file that lies at `name`. No line moves."""

    def spelled_out(found: re.Match[str]) -> str:
        return f"{found[1]}{_resolved(found[2], _package_of(name)) or found[2]} import"

    return re.sub(r"^([ \t]*from )(\.[\w.]*) +import", spelled_out, text, flags=re.MULTILINE)


def _package_of(name: str) -> str:
    return posixpath.dirname(name).replace("/", ".")


def _resolved(module: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(module, package)
    except ImportError:
        return ""
