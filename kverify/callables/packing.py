"""A function or a module as the fields of a kernel or a reference."""

import contextlib
import inspect
import re
from collections.abc import Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from kverify import languages, tensors
from kverify.callables import calls, scopes
from kverify.callables.calls import Call
from kverify.callables.script import Script
from kverify.callables.values import DATA_MODULE
from kverify.errors import RequestError
from kverify.places import Places
from kverify.projects.collecting import from_python
from kverify.projects.disk import MOST_FILES_CHARACTERS

_TASK_FUNCTIONS = ("get_inputs", "get_init_inputs")

Packed = tuple[dict[str, Any], Places]


def as_reference(function: Any, given: Mapping[str, Any], call: Call | None, blank: list[Any], kernel: Any) -> Packed:
    """With no `call`, it is a task's, whose file says what it is called with. The `blank` tensors are uploaded."""
    home = getattr(function, "__module__", "")
    script = Script("reference", copied=[] if call else [home], blank=set(map(id, blank)))
    entry = script.name(function, "reference" if call is None or _is_stateful(function) else "function")
    beside_torch = callable(kernel) and (_is_stateful(kernel) or "torch" in _libraries_around(kernel))
    language = given.get("language") or _language(function, script, call or Call(), "torch" if beside_torch else None)
    if call is None:
        for name in filter(task_functions(function).__contains__, _TASK_FUNCTIONS):
            script.bind(name, task_functions(function)[name])
    elif call.not_plain or not (_is_stateful(function) or _is_plain_def(function, entry, script)):
        entry = calls.forwarding(script, function, call, "reference")
    named = {"check": script.name(given["check"], "check")} if callable(given.get("check")) else {}
    return _packed(script, {**given, **named, "language": language, "entry": entry})


def as_kernel(
    function: Any, holder: str, given: Mapping[str, Any], request: Mapping[str, Any], call: Call, blank: list[Any]
) -> Packed:
    """`call` is the reference's, where that is a function."""
    predefined = [*(given.get("defines") or ()), *(request.get("tune") or ())]
    script = Script(holder, predefined=predefined, blank=set(map(id, blank)))
    entry = script.name(function, "kernel")
    language = given.get("language") or _language(
        function, script, call, (request.get("reference") or {}).get("language")
    )
    is_called_as_given = any(name in call.args for name in call.attrs) and not _is_stateful(function)
    if language == "python" and not given.get("args") and _returns_outputs(function):
        if not call.has_names or not call.tensors:
            own = [each.name for each in calls.parameters_of(function)]
            attrs = {name: each for name, each in (request.get("attrs") or {}).items() if name in own}
            call = Call.by_name(function, attrs)
        entry = calls.storing(script, function, call)
    elif language == "torch" and (call.not_plain or is_called_as_given):
        entry = calls.forwarding(script, function, call, "kernel")
    return _packed(script, {**given, "language": language, "entry": entry})


def task_functions(reference: Any) -> dict[str, Any]:
    """The globals of the file that defines it, if that is a task."""
    inner = scopes.layers(getattr(reference, "forward", reference))[-1]
    namespace = getattr(inner, "__globals__", {})
    return namespace if callable(namespace.get(_TASK_FUNCTIONS[0])) else {}


def _packed(script: Script, fields: dict[str, Any]) -> Packed:
    collected = from_python(script.text()[0], script.field, fields, script.folders)
    script.keep_changed_constants(set(collected.origins.values()))
    collected.fields["source"], lines = script.text()
    if script.data:
        data = "".join(f'{name} = "{text}"\n' for name, text in script.data.items())
        if len(data) > MOST_FILES_CHARACTERS:
            limit = f"{MOST_FILES_CHARACTERS * 3 // 4:,} bytes"
            raise RequestError(script.field, f"the tensors that it holds pass the limit of {limit}; make them `inputs`")
        collected.fields["files"] = collected.fields.get("files", {}) | {f"{DATA_MODULE}.py": data}
    return collected.fields, Places(collected.origins, lines)


def _is_stateful(function: Any) -> bool:
    return tensors.is_module(function) or tensors.is_module_class(function)


def _is_plain_def(function: Any, name: str, script: Script) -> bool:
    """The service reads the names of a reference's parameters off such a definition."""
    by_name = all(each.kind is not each.POSITIONAL_ONLY for each in calls.parameters_of(function))
    return by_name and bool(re.search(rf"^(?:[^@\n].*)?\ndef {name}\(", f"\n{script.text()[0]}", re.MULTILINE))


def _innermost(function: Any) -> Any:
    while isinstance(function, partial) or inspect.ismethod(function):
        function = function.func if isinstance(function, partial) else function.__func__
    inner = scopes.layers(function)[-1]
    own = inspect.getattr_static(type(inner), "__call__", None)
    return own if isinstance(own, FunctionType) else inner


def _returns_outputs(function: Any) -> bool:
    with contextlib.suppress(scopes.NoSourceError):
        if isinstance(inner := _innermost(function), FunctionType):
            return languages.returns_outputs(scopes.of_function(inner)[0])
    return True


def _libraries_around(function: Any) -> set[str]:
    around = getattr(_innermost(function), "__globals__", {}).values()
    return {each.__name__.partition(".")[0] for each in around if isinstance(each, ModuleType)}


def _language(function: Any, script: Script, call: Call, of_other: str | None) -> str:
    """By what it uses itself; else by what it is given; else by what its file imports; else like the other side."""
    if _is_stateful(function):
        return "torch"
    home = type(function).__module__.partition(".")[0]
    if home == "triton":
        return home
    text = script.text()[0]
    imported = set(re.findall(r"^(?:import|from) (\w+)", text, re.MULTILINE))
    if "tvm" in imported and script.field != "reference":
        return "tvm"
    if imported & {"torch", "triton"}:
        return "python" if languages.converts_arrays(text) else "torch"
    if imported & {"numpy", "scipy", "numba", "jax"}:
        return "python"
    libraries = _libraries_around(function)
    knows_torch = bool(libraries & {"torch", "triton"})
    if "numpy" in libraries and not knows_torch:
        return "python"
    if given := [each for each in call.tensors.values() if each is not ...]:
        return "torch" if any(map(tensors.is_torch, given)) else "python"
    return "torch" if (knows_torch or of_other == "torch") and _returns_outputs(function) else "python"
