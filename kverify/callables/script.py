"""A source that makes live values again: by an import, from their parts, or by a copy of their definition."""

import ast
import builtins
import contextlib
import itertools
import re
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from kverify.callables import constants, excerpts, scopes, values
from kverify.callables.excerpts import Node
from kverify.callables.scopes import NoSourceError, Scope
from kverify.callables.source import Source
from kverify.errors import RequestError
from kverify.places import Place

_ONLY_FOR_TESTS = ("pytest", "_pytest", "kverify", "unittest")
_INDENT = "    "


class Script(Source):
    """Raises `RequestError` for what it can't write."""

    def __init__(
        self, field: str, *, predefined: Collection[str] = (), copied: Collection[str] = (), blank: Collection[int] = ()
    ) -> None:
        """The service fills the tensors whose ids are `blank`. The modules named in `copied` are never imported."""
        super().__init__(predefined)
        self.field, self.blank, self._copied = field, blank, copied
        self.data: dict[str, str] = {}
        """Values that are too long to be read, for a module of their own."""
        self._scopes: list[Scope] = []

    def name(self, value: Any, wanted: str) -> str:
        expression = self.expression(value, wanted if not hasattr(value, "__name__") else "", lambdas=wanted)
        return expression if expression.isidentifier() else self.assigned(wanted, value, expression)

    def expression(self, value: Any, wanted: str = "", lambdas: str = "function") -> str:
        """Python that gives the value. If it needs a name, it gets the `wanted` one where that is free."""
        if (text := values.literal(value)) is not None:
            return text
        if id(value) in self._names:
            return self._names[id(value)]
        try:
            found = (
                self._by_import(value, wanted)
                or values.by_parts(self, value, wanted)
                or self._by_definition(value, wanted or lambdas)
                or values.by_state(self, value, wanted)
                or self._by_assignment(value)
            )
        except RecursionError:
            raise RequestError(self.field, f"can't send {values.described(value)}, which holds itself") from None
        if found:
            return found
        if isinstance(scopes.layers(value)[-1], FunctionType | type) and not self._has_source(value):
            way_out = "its source can't be read; define it in a file, and don't edit that while it runs"
        else:
            way_out = "make it inside the function, or assign it to a name at the top level of a file"
        raise RequestError(self.field, f"can't send {f'{wanted}, ' * bool(wanted)}{values.described(value)}: {way_out}")

    def _has_source(self, value: Any) -> bool:
        with contextlib.suppress(NoSourceError):
            inner = scopes.layers(value)[-1]
            return bool(scopes.of_class(inner) if isinstance(inner, type) else scopes.of_function(inner))
        return False

    def _is_importable(self, module: ModuleType | None) -> bool:
        return module is not None and scopes.is_importable(module) and module.__name__ not in self._copied

    def _by_import(self, value: Any, wanted: str) -> str | None:
        if isinstance(value, ModuleType):
            return self.imported(value.__name__, "", wanted) if self._is_importable(value) else None
        home = sys.modules.get(type(value).__module__)
        # Such as tl.float32 and os.environ, of which there is one.
        if home and not callable(value) and scopes.is_installed(home):
            names = (name for name, each in vars(home).items() if each is value and name[0] != "_")
            if name := next(names, None):
                return self.imported(home.__name__, name, wanted)
        inner = scopes.layers(value)[-1]
        for holder in (value, inner):
            if not isinstance(own := getattr(holder, "__name__", None), str):
                continue
            first = "numpy" if type(holder).__name__ == "ufunc" else str(getattr(holder, "__module__", ""))
            for module in (first, *(("scipy.special",) if first == "numpy" else ())):
                for path in (str(getattr(holder, "__qualname__", own)).split("."), [own]):
                    if _member(sys.modules.get(module), path) is value and self._is_importable(sys.modules[module]):
                        return ".".join([self.imported(module, path[0], wanted * (len(path) == 1)), *path[1:]])
        return None

    def _by_definition(self, value: Any, wanted: str) -> str | None:
        wrapped = scopes.layers(value)
        with contextlib.suppress(NoSourceError):
            if isinstance(value, type):
                return self._copy_class(value)
            if len(wrapped) > 1 and isinstance(wrapped[-1], FunctionType):
                node, scope = scopes.of_function(wrapped[-1])
                if isinstance(node, ast.FunctionDef) and _decorates_to(node, scope, wrapped):
                    return self._copy(node, scope, value, node.name, self._defaults(node, wrapped[-1]))
        with contextlib.suppress(NoSourceError):
            if isinstance(value, FunctionType):
                node, scope = scopes.of_function(value)
                name = wanted if isinstance(node, ast.Lambda) else node.name
                name = self._copy(excerpts.undecorated(node), scope, value, name, self._defaults(node, value))
                self._set(name, constants.changed(dict.fromkeys(vars(value)), vars(value)))
                if len(wrapped) > 1:  # callers go by the signature of what it wraps
                    self.write(f"{name}.__wrapped__ = {self.expression(wrapped[1])}")
                return name
        return None

    def _copy_class(self, kind: type) -> str:
        node, scope = scopes.of_class(kind)
        # Plain values are those of now, since what they were computed from may be gone.
        computed: dict[ast.expr, str] = {
            each.value: text
            for each in node.body
            if isinstance(each, ast.Assign) and isinstance(target := each.targets[0], ast.Name)
            if isinstance(each.value, ast.Name) and (text := values.literal(vars(kind).get(target.id, self)))
        }
        name = self._copy(node, scope, kind, node.name, computed)
        own = {each for statement in node.body for each in scopes.bound_by(statement)}
        added = dict.fromkeys(each for each in vars(kind) if each not in own and not each.startswith("_"))
        self._set(name, constants.changed(added | constants.written_in(node), vars(kind)))
        return name

    def _set(self, name: str, texts: Mapping[str, str]) -> None:
        for member, text in texts.items():
            self.write(f"{name}.{member} = {text}")

    def _defaults(self, node: scopes.Function, function: FunctionType) -> dict[ast.expr, str]:
        """They were computed when it was defined, as in `lambda x, eps=eps: ...`."""
        named = function.__kwdefaults__ or {}
        pairs = [*zip(node.args.defaults, function.__defaults__ or (), strict=False)]
        pairs += [
            (old, named[each.arg]) for each, old in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True) if old
        ]
        return {old: self.expression(value) for old, value in pairs if not isinstance(old, ast.Constant)}

    def _by_assignment(self, value: Any) -> str | None:
        """For what can't be made of parts, such as a compiled extension: the statement that made it runs again."""
        member = getattr(value, "__name__", None)
        for scope in itertools.chain(self._scopes[::-1], map(scopes.of_frame, scopes.callers())):
            for name, held in [*scope.locals.items(), *scope.globals.items()]:
                if held is value and (found := self._as_bound(scope, name, value)):
                    return found
                if isinstance(held, ModuleType) and isinstance(member, str) and vars(held).get(member) is value:
                    return f"{self.expression(held, name)}.{member}"
        return None

    def _as_bound(self, scope: Scope, name: str, value: Any) -> str | None:
        module = sys.modules.get(scope.globals.get("__name__", ""))
        if module and vars(module).get(name) is value and self._is_importable(module):
            is_for_tests = module.__name__.partition(".")[0] in (*_ONLY_FOR_TESTS, "pluggy")
            return None if is_for_tests else self.imported(module.__name__, name)
        owner, statements = scope.statements(name)
        match [each for each in statements if name in scopes.bound_by(each)]:
            case [*_, ast.ImportFrom(origin, names, level)]:
                package = scope.globals.get("__package__", "").rsplit(".", level - 1)[0] if level else ""
                member = next(each.name for each in names if (each.asname or each.name) == name)
                source = sys.modules.get(".".join(filter(None, [package, origin])))
                return self._as_bound(scopes.of_module(source), member, value) if source else None
            # Of several, which one ran is not known.
            case [ast.Assign([ast.Name()]) | ast.AnnAssign(ast.Name()) as statement]:
                return self._copy(statement, owner, value, name, {})
        return None

    def _copy(self, node: Node, scope: Scope, value: Any, own: str, replaced: Mapping[ast.expr, str]) -> str:
        """Gives the name that the value has then. In its file, `node` binds the name `own`, unless it is a lambda."""
        self._scopes.append(scope)
        is_lambda = isinstance(node, ast.Lambda)
        while is_lambda and {**scope.globals, **scope.locals}.get(own, value) is not value:
            own += "_"
        name = self.fresh(own, value)
        needed = {
            each: meaning
            for each, meaning in self._meanings_in(node, scope, replaced)
            if meaning[0] is not value or each != own
        }
        # A class's methods may name its subclasses.
        later = {each for each, (_, at_once) in needed.items() if isinstance(node, ast.ClassDef) and not at_once}
        later -= {each for each in later if each in self._meanings} | excerpts.nonlocals(node)
        passed = {
            each: self.expression(meaning)
            for each, (meaning, _) in needed.items()
            if each not in later and (each in excerpts.nonlocals(node) or each == own or not self._bind(each, meaning))
        }
        # Its names mean something else at the top level, so it gets a function of its own around it.
        enclosed = bool(passed) or (name != own and not is_lambda)
        text = excerpts.text_of(node, scope.file, replaced, _INDENT * enclosed)
        if is_lambda:
            body = f"({text.lstrip()})" if "\n" in text else text.lstrip()
            text = f"{_INDENT}{own} = {body}" if enclosed else f"{name} = {body}"
        if enclosed:
            maker = self.fresh(f"make_{name}")
            call = f"{name} = {maker}({', '.join(passed.values())})"
            text = f"def {maker}({', '.join(passed)}):\n{text}\n{_INDENT}return {own}\n\n\n{call}"
        self.write(text, Place(scope.file.name, scopes.first_line(node)), enclosed)
        for each in sorted(later):
            self.bind(each, needed[each][0])
        self._complete(scope, own, value)
        return name

    def _complete(self, scope: Scope, name: str, value: Any) -> None:
        owner, statements = scope.statements(name)
        if (owner.locals if owner.functions else owner.globals).get(name, value) is value:
            for statement in statements:
                if excerpts.completes(statement, name):
                    for each, (meaning, _) in self._meanings_in(statement, owner, {}):
                        self.bind(each, meaning)
                    place = Place(scope.file.name, scopes.first_line(statement))
                    self.write(excerpts.text_of(statement, scope.file, {}), place)

    def _meanings_in(
        self, node: Node, scope: Scope, replaced: Mapping[ast.expr, str]
    ) -> Iterator[tuple[str, tuple[Any, bool]]]:
        """What each name from around a node means now, and whether that is needed as soon as it is defined."""
        if "annotations" in scope.globals and type(scope.globals["annotations"]).__module__ == "__future__":
            self._imports.add("from __future__ import annotations")
        for name, at_once in excerpts.free_names(node, replaced).items():
            try:
                value = scope.value(name)
            except KeyError:
                if at_once and scope.is_local(name):
                    place = f"{scope.file.name}, line {node.lineno}"
                    problem = f"{place} uses {name}, which is gone now that the function around it has returned"
                    raise RequestError(self.field, f"{problem}; call kverify from within that one") from None
                if not hasattr(builtins, name):
                    continue
                value = getattr(builtins, name)
            home = value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
            if name not in self._predefined and (at_once or home.partition(".")[0] not in _ONLY_FOR_TESTS):
                yield name, (self._as_used(value, excerpts.uses_of(name, node)), at_once)

    def _as_used(self, value: Any, uses: list[list[str]]) -> Any:
        """Of a test's `self`, a script's arguments or a file that can't be imported, only what is read."""
        if isinstance(value, ModuleType) and self._is_importable(value):
            for use in uses:
                inner = [".".join([value.__name__, *use[:count]]) for count in range(1, len(use) + 1)]
                self._imports.update(f"import {each}" for each in [*filter(_needs_import, inner)][-1:])
                if value.__name__ == "torch" and use[:1] == ["ops"] and len(use) > 2:
                    self.define_op(*use[1:3])
            return value
        is_source = isinstance(value, ModuleType) and str(getattr(value, "__file__", ".py")).endswith(".py")
        if (is_source or isinstance(value, Namespace) or values.is_test(value)) and all(uses):
            return SimpleNamespace(**{use[0]: getattr(value, use[0]) for use in uses if hasattr(value, use[0])})
        return value

    def define_op(self, namespace: str, name: str) -> None:
        """`torch.ops.NAMESPACE.NAME` exists only once its definition has run, which a mere import may see to."""
        defined = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
        if namespace in ("aten", "prims"):
            return
        if f"{namespace}::{name}" in defined:
            self.expression(defined[f"{namespace}::{name}"])
            return
        for scope in [*self._scopes[-1:], *map(scopes.of_frame, scopes.callers()[:1])]:
            for each in scope.globals.values():
                is_local = isinstance(each, ModuleType) and self._is_importable(each) and not scopes.is_installed(each)
                if is_local and re.search(rf"\b{namespace}\b", scopes.of_module(each).file.text):
                    self.imported(each.__name__)

    def bind(self, name: str, value: Any) -> None:
        if not self._bind(name, value):
            raise RequestError(self.field, f"the name {name} means two things in it; rename one")

    def _bind(self, name: str, value: Any) -> bool:
        """Makes a top-level name mean a value, unless it means another."""
        if name not in self._meanings:
            if getattr(builtins, name, self) is value:
                self._meanings[name] = value
            elif (expression := self.expression(value, name)) != name and name not in self._meanings:
                self.assigned(name, value, expression)
        meaning = self._meanings[name]
        return meaning is value or (values.literal(value) or 0) == values.literal(meaning)

    def keep_changed_constants(self, files: Collection[Path]) -> None:
        """Sets in the modules that are sent what this process has set in them, before anything is made of them."""
        for module, texts in constants.changed_in(files):
            for path, text in texts.items():
                self.write_first(f"{self.imported(module)}.{path} = {text}")


def _member(holder: Any, path: list[str]) -> Any:
    for name in path:
        holder = getattr(holder, name, None)
    return holder


def _needs_import(name: str) -> bool:
    """Whether it is a submodule that its package may not have loaded."""
    is_real = getattr(sys.modules.get(name), "__name__", None) == name
    return is_real and not re.fullmatch(r"numpy\..*|torch\.(nn|nn\.functional|ops|cuda|library|autograd)", name)


def _decorates_to(node: ast.FunctionDef, scope: Scope, wrapped: list[Any]) -> bool:
    """Whether the definition with its decorators gives the outermost of `wrapped`, or that was wrapped once more."""
    if len(wrapped) - 1 == len(node.decorator_list):
        return True
    owner, statements = scope.statements(node.name)
    is_rebound = sum(node.name in scopes.bound_by(each) for each in statements) > 1
    return (owner.locals if owner.functions else owner.globals).get(node.name) is wrapped[0] and not is_rebound
