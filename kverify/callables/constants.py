"""The constants that this process has changed since their file was run, as with `monkeypatch.setattr`."""

import ast
import contextlib
import importlib.util
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from kverify.callables import scopes, values
from kverify.callables.scopes import File, bound_by, statements_of
from kverify.projects.disk import MOST_FILES

Texts = Mapping[str, str | None]
"""Values as Python, by name. None stands for one that the file does not give."""

_OF_CONSTANTS = ast.Constant | ast.Tuple | ast.UnaryOp | ast.BinOp | ast.unaryop | ast.operator | ast.Load


def _text(value: Any) -> str | None:
    if type(value) is not tuple:
        return values.literal(value)
    items = list(map(_text, value))
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})" if all(items) else None


def _bound_once(holder: ast.Module | ast.ClassDef) -> set[str]:
    changing = {name for each in ast.walk(holder) if isinstance(each, ast.Global) for name in each.names}
    counts = Counter(name for each in statements_of(holder) for name in bound_by(each))
    return {name for name, count in counts.items() if count == 1} - changing


def written_in(holder: ast.Module | ast.ClassDef) -> dict[str, str | None]:
    """The constants that a module or a class assigns, and that its own code never changes."""
    found: dict[str, Any] = {}
    for each in holder.body:
        if not isinstance(each, ast.Assign | ast.AnnAssign) or not each.value:
            continue
        if (names := bound_by(each)) and all(isinstance(part, _OF_CONSTANTS) for part in ast.walk(each.value)):
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                value = eval(compile(ast.Expression(each.value), "<constant>", "eval"), {})
                unpacks = isinstance(each, ast.Assign) and not isinstance(each.targets[0], ast.Name)
                found |= dict(zip(names, value, strict=True)) if unpacks else dict.fromkeys(names, value)
    once = _bound_once(holder)
    return {name: _text(value) for name, value in found.items() if name in once}


def changed(written: Texts, namespace: Mapping[str, Any]) -> dict[str, str]:
    now = {name: _text(namespace[name]) for name in written if name in namespace and not name.startswith("__")}
    return {name: text for name, text in now.items() if text and text != written[name]}


class _Written:
    """What a file gives its own names when it runs afresh."""

    def __init__(self, tree: ast.Module) -> None:
        self.constants = written_in(tree)
        once = _bound_once(tree)
        self.imports = {
            alias.asname or alias.name: ("." * each.level + (each.module or ""), alias.name)
            for each in tree.body
            if isinstance(each, ast.ImportFrom)
            for alias in each.names
            if (alias.asname or alias.name) in once
        }
        # Such as a flag that a method sets once it has filled a table.
        stored = {
            each.attr
            for each in ast.walk(tree)
            if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
            if getattr(each.value, "id", "") != "self"
        }
        self.classes = {
            each.name: {name: text for name, text in written_in(each).items() if name not in stored}
            for each in tree.body
            if isinstance(each, ast.ClassDef) and each.name in once
        }


@lru_cache(maxsize=MOST_FILES)
def _written(file: File) -> _Written:
    return _Written(file.tree)


def changed_in(files: Collection[Path]) -> Iterator[tuple[str, dict[str, str]]]:
    """For each module that was loaded from one of the files: its name, and its changes by their paths within it."""
    modules = _loaded_from(files)
    written = {name: _written(scopes.of_module(module).file) for name, module in modules.items()}

    def text_of(home: str, name: str) -> str | None:
        """An imported constant is a copy, which can be changed apart from its origin."""
        seen = set()
        while home in written and name in written[home].imports and (home, name) not in seen:
            seen.add((home, name))
            origin, name = written[home].imports[name]
            home = importlib.util.resolve_name(origin, modules[home].__package__ or home)
        return written[home].constants.get(name) if home in written else None

    for home, module in modules.items():
        own, namespace = written[home], vars(module)
        found = changed(
            own.constants | {name: text for name in own.imports if (text := text_of(home, name))}, namespace
        )
        for name, members in own.classes.items():
            if isinstance(kind := namespace.get(name), type):
                found |= {f"{name}.{member}": text for member, text in changed(members, vars(kind)).items()}
        yield home, found


def _loaded_from(files: Collection[Path]) -> dict[str, ModuleType]:
    endings = tuple({each.name for each in files})  # PyTorch loads too many modules to make a path for each
    found = {}
    for name, module in sorted(sys.modules.copy().items()) if files else ():
        namespace = getattr(module, "__dict__", {})
        file = str(namespace.get("__file__"))
        if file.endswith(endings) and namespace.get("__name__") == name and Path(file) in files:
            found[name] = module
    return found
