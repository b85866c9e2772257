"""How the caller's `inputs` become a request's tensors and attrs, and how its functions are then called."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kverify import tensors
from kverify.callables.script import Script
from kverify.errors import RequestError

_Parameter = inspect.Parameter
_STORING = '''def {name}(returned, outputs):
    """The service reads a NumPy kernel's results from its last arguments."""
    results = [*returned.values()] if isinstance(returned, dict) else returned
    results = results if isinstance(results, tuple | list) else [results]
    shapes = [[getattr(each, "shape", None) for each in arrays] for arrays in (outputs, results)]
    if shapes[0] != shapes[1]:
        raise ValueError("expected it to return arrays of the shapes %s, got %s" % (*shapes,))
    for output, result in zip(outputs, results):
        output[...] = result'''


def parameters_of(function: Any) -> list[_Parameter]:
    if tensors.is_module(function):
        function = getattr(function, "_orig_mod", function).forward
    elif tensors.is_module_class(function):
        return parameters_of(function.forward)[1:]
    try:
        return list(inspect.signature(function).parameters.values())
    except (ValueError, TypeError):  # the functions of PyTorch and NumPy may have no signature
        return []


def _names_for(function: Any, count: int) -> list[str]:
    own = [each.name.strip("_") or "x" for each in parameters_of(function) if each.kind < each.VAR_POSITIONAL][:count]
    others = ["x"] if count == 1 else [f"x{at}" for at in range(count)]
    return own + others[len(own) :] if len(set(own)) == len(own) else others


def _is_attr(value: Any) -> bool:
    try:
        return not isinstance(value, dict) and bool(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return False


@dataclass
class Call:
    args: dict[str, Any] = field(default_factory=dict)
    """Passed by position, each under the name of the reference's parameter."""
    options: dict[str, Any] = field(default_factory=dict)
    """Passed by name."""
    has_names: bool = True
    """False where only the service knows them: from an op, or from a reference's text."""

    @classmethod
    def of(cls, inputs: Any, reference: Any, declared: Mapping[str, Any]) -> "Call":
        """`declared` are the request's attrs, and `...` for each tensor that has only a shape."""
        if isinstance(inputs, Mapping):
            given = {**declared, **{str(name): _plain(each) for name, each in inputs.items()}}
            return cls.by_name(reference, given) if reference is not None else cls({}, given, has_names=False)
        if not isinstance(inputs, tuple | list) and not tensors.is_tensor(inputs):
            raise RequestError("inputs", f"expected a tensor, or a tuple or a dict of arguments, got {inputs!r:.80}")
        values = [inputs] if tensors.is_tensor(inputs) else list(map(_plain, inputs))
        if reference is not None:
            args = dict(zip(_names_for(reference, len(values)), values, strict=True))
            return cls(args, {name: each for name, each in declared.items() if name not in args})
        if not all(map(tensors.is_tensor, values)):
            raise RequestError("inputs", "expected only tensors, since the rest needs names; put it in attrs")
        return cls({f"arr_{at}": each for at, each in enumerate(values)}, has_names=False)

    @classmethod
    def by_name(cls, function: Any, given: Mapping[str, Any]) -> "Call":
        """By position as far as the function allows, so that a kernel may give its parameters other names."""
        own = [each for each in parameters_of(function) if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if not own:
            attrs = {name: each for name, each in given.items() if _is_attr(each)}
            return cls({name: each for name, each in given.items() if name not in attrs} or {"x": ...}, attrs)
        call, by_position = cls(), True
        for each in own:
            if each.name not in given and each.default is not each.empty:
                by_position = False
                continue
            value = given.get(each.name, ...)
            by_position &= each.kind < each.KEYWORD_ONLY and (each.default is each.empty or not _is_attr(value))
            (call.args if by_position else call.options)[each.name] = value
        call.options |= {name: each for name, each in given.items() if name not in call._values}
        return call

    @property
    def _values(self) -> dict[str, Any]:
        return self.args | self.options

    @property
    def attrs(self) -> dict[str, Any]:
        return {name: each for name, each in self._values.items() if _is_attr(each)}

    @property
    def tensors(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in self._values.items():
            _spelled(value, name, found, lambda _: "")
        return found

    @property
    def not_plain(self) -> list[str]:
        """The names of the values that only a source can hold, and no field of a request."""
        return [
            name
            for name, each in self._values.items()
            if not (each is ... or tensors.is_tensor(each) or _is_attr(each))
        ]

    def written(self, script: Script) -> tuple[list[str], str]:
        """The parameters of a function that takes the tensors and the attrs, and the arguments that it passes on."""
        taken: dict[str, Any] = {}
        texts = {}
        for name, value in self._values.items():
            taken |= {name: value} if _is_attr(value) else {}
            texts[name] = name if _is_attr(value) else _spelled(value, name, taken, script.expression)
        return list(taken), ", ".join(text if name in self.args else f"{name}={text}" for name, text in texts.items())


def _plain(value: Any) -> Any:
    return (
        value.item()
        if type(value).__module__ == "numpy" and not tensors.is_tensor(value) and hasattr(value, "item")
        else value
    )


def _spelled(value: Any, name: str, found: dict[str, Any], write: Callable[[Any], str]) -> str:
    """Its tensors are put in `found`."""
    if value is ... or tensors.is_tensor(value):
        found[name] = value
        return name
    if type(value) in (tuple, list):
        items = "".join(f"{_spelled(each, f'{name}_{at}', found, write)}, " for at, each in enumerate(value))
        return f"({items})" if type(value) is tuple else f"[{items}]"
    if type(value) is dict:
        pairs = [(key, f"{name}_{key if str(key).isidentifier() else at}") for at, key in enumerate(value)]
        return f"{{{', '.join(f'{write(key)}: {_spelled(value[key], own, found, write)}' for key, own in pairs)}}}"
    return write(value)


def _callee(script: Script, function: Any, parameters: Sequence[str]) -> str:
    """A name for it that no parameter hides."""
    name = script.name(function, "function")
    return script.assigned(f"{name}_itself", function, name) if name in parameters else name


def forwarding(script: Script, function: Any, call: Call, wanted: str) -> str:
    """The name of what takes the request's tensors and attrs, and calls the function or the module with them."""
    if isinstance(function, type):
        raise RequestError("inputs", "a class takes only tensors and plain values; pass an instance of it")
    parameters, arguments = call.written(script)
    callee, name = _callee(script, function, parameters), script.fresh(wanted)
    if not tensors.is_module(function):
        script.write(f"def {name}({', '.join(parameters)}):\n    return {callee}({arguments})")
        return name
    # It stays a module, so that its parameters keep their paths.
    own = script.assigned("own_forward", object(), f"{callee}.forward")
    script.write(f"{callee}.forward = lambda {', '.join(parameters)}: {own}({arguments})")
    return callee


def storing(script: Script, function: Any, call: Call) -> str:
    """The name of a NumPy kernel that writes what the function returns to its outputs."""
    parameters, arguments = call.written(script)
    callee, store = _callee(script, function, parameters), script.fresh("store")
    script.write(_STORING.format(name=store))
    name, inputs = script.fresh("kernel"), [each for each in parameters if each not in call.attrs]
    settings = [f"{each}={script.expression(value)}" for each, value in call.attrs.items()]
    signature = ", ".join([*inputs, "*kverify_outputs", *settings])
    script.write(f"def {name}({signature}):\n    {store}({callee}({arguments}), kverify_outputs)")
    return name
