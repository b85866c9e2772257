"""Python expressions for values that can be made from their parts."""

import base64
import enum
import math
import sys
from collections import OrderedDict
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Protocol

from kverify import tensors
from kverify.callables import scopes
from kverify.errors import RequestError

DATA_MODULE = "kverify_values"

_MOST_SPELLED = 64


class Writer(Protocol):
    field: str
    data: dict[str, str]

    @property
    def blank(self) -> Any: ...
    def expression(self, value: Any, wanted: str = "") -> str: ...
    def imported(self, module: str, member: str = "", wanted: str = "") -> str: ...
    def assigned(self, wanted: str, value: Any, expression: str) -> str: ...
    def define_op(self, namespace: str, name: str) -> None: ...
    def write(self, text: str) -> None: ...


def described(value: Any) -> str:
    return str(getattr(value, "__qualname__", None) or f"a {type(value).__module__}.{type(value).__qualname__}")


def is_test(value: Any) -> bool:
    """An instance of a class of tests, as unittest or pytest finds them."""
    names = [each.__name__ for each in type(value).__mro__]
    return "TestCase" in names or (names[0].startswith("Test") and not callable(value))


def literal(value: Any) -> str | None:
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if type(value) is complex:
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    is_plain = value is None or value is ... or type(value) in (bool, int, float, str, bytes, range)
    return repr(value) if is_plain else None


def by_parts(script: Writer, value: Any, wanted: str) -> str | None:
    return _builtin(script, value) or _array(script, value, wanted) or _pytorch(script, value, wanted)


def _call(script: Writer, function: Any, *args: Any, **options: Any) -> str:
    name = function if isinstance(function, str) else script.expression(function)
    if all(map(str.isidentifier, options)):
        named = [f"{key}={script.expression(each)}" for key, each in options.items()]
    else:
        named = [f"**{script.expression(options)}"]
    return f"{name}({', '.join([*map(script.expression, args), *named])})"


def _builtin(script: Writer, value: Any) -> str | None:
    kind, write = type(value), script.expression
    if kind in (tuple, list):
        items = ", ".join(map(write, value))
        return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{', '.join(sorted(map(write, value)))}])"
    if kind is dict:
        return f"{{{', '.join(f'{write(key)}: {write(each)}' for key, each in value.items())}}}"
    if kind is OrderedDict:
        return _call(script, kind, dict(value))
    if kind is SimpleNamespace:
        return _call(script, kind, **vars(value))
    if kind is partial:
        return _call(script, kind, value.func, *value.args, **value.keywords)
    if isinstance(value, enum.Enum) or (kind.__name__ == "constexpr" and kind.__module__.startswith("triton.")):
        return _call(script, kind, value.value)
    if isinstance(value, PurePath):
        return _call(script, script.imported("pathlib", "Path"), str(value))
    if isinstance(value, MethodType) and is_test(value.__self__):
        own = {name: getattr(value.__self__, name) for name in value.__code__.co_names if hasattr(value.__self__, name)}
        return write(partial(value.__func__, SimpleNamespace(**own)))
    if isinstance(value, MethodType | BuiltinFunctionType | MethodDescriptorType):
        owner = value.__objclass__ if isinstance(value, MethodDescriptorType) else value.__self__
        if getattr(owner, value.__name__, None) == value:
            return f"{write(owner)}.{value.__name__}"
    return None


def _content(script: Writer, array: Any) -> str:
    script.data[name := f"VALUES_{len(script.data)}"] = base64.b64encode(array.tobytes()).decode()
    return f"bytearray({script.imported('base64')}.b64decode({script.imported(DATA_MODULE)}.{name}))"


def _array(script: Writer, value: Any, wanted: str) -> str | None:
    if not (np := sys.modules.get("numpy")) or not isinstance(value, np.ndarray | np.generic | np.dtype):
        return None
    dtype = value if isinstance(value, np.dtype) else value.dtype
    if dtype.hasobject or dtype.names:
        return None
    numpy = script.imported("numpy")
    kind = script.expression(dtype.type) if dtype.kind in "Vf" and dtype.isbuiltin == 2 else repr(dtype.str[1:])
    if isinstance(value, np.dtype):
        return f"{numpy}.dtype({kind})"
    if isinstance(value, np.generic):
        return _call(script, dtype.type, value.item())
    if value.size <= _MOST_SPELLED:
        flat = _call(script, f"{numpy}.array", value.ravel().tolist())[:-1]
    else:
        flat = f"{numpy}.frombuffer({_content(script, tensors.as_array(value, script.field))}"
    text = f"{flat}, {kind}).reshape({value.shape})"
    if not _keeps_strides(script, value):
        return script.assigned(wanted or "array", value, text)
    reaches = [(size - 1) * stride for size, stride in zip(value.shape, value.strides, strict=True)]
    room, first = sum(map(abs, reaches)) + dtype.itemsize, -sum(each for each in reaches if each < 0)
    strided = f"{numpy}.ndarray({value.shape}, {kind}, bytearray({room}), {first}, {value.strides})"
    script.write(f"{(name := script.assigned(wanted or 'array', value, strided))}[...] = {text}")
    return name


def _keeps_strides(script: Writer, tensor: Any) -> bool:
    """A kernel may rely on the layout of a tensor that it holds, or be wrong about it. A reference goes by values."""
    return script.field != "reference" and not tensors.is_contiguous(tensor)


def _pytorch(script: Writer, value: Any, wanted: str) -> str | None:
    if not (torch := sys.modules.get("torch")):
        return None
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return f"{script.imported('torch')}.{str(value).removeprefix('torch.')}"
    if isinstance(value, torch.device):
        # A reference runs on the processor, and a kernel on whichever GPU it is given.
        return _call(script, f"{script.imported('torch')}.device", "cpu" if script.field == "reference" else value.type)
    if isinstance(value, torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        script.define_op(*str(value).split(".")[:2])
        return f"{script.imported('torch')}.ops.{value}"
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        return script.assigned(wanted or "tensor", value, _tensor(script, value, torch))
    return _compiled(script, value, wanted)


def _contiguous(script: Writer, tensor: Any, *, is_blank: bool) -> str:
    name, dtype, shape = script.imported("torch"), script.expression(tensor.dtype), tuple(tensor.shape)
    if is_blank:
        return f"{name}.zeros({shape}, dtype={dtype})"
    if tensor.numel() <= _MOST_SPELLED:
        return f"{name}.tensor({script.expression(tensor.flatten().tolist())}, dtype={dtype}).reshape({shape})"
    content = _content(script, tensors.as_array(tensor, script.field))
    return f"{name}.frombuffer({content}, dtype={dtype}).reshape({shape})"


def _tensor(script: Writer, tensor: Any, torch: Any) -> str:
    name, is_blank = script.imported("torch"), id(tensor) in script.blank
    moved = ".cuda()" * (tensor.is_cuda and script.field != "reference")
    if tensor.layout is torch.strided and _keeps_strides(script, tensor):
        shape, strides = tuple(tensor.shape), tensor.stride()
        # Nothing can be copied into an axis that is expanded.
        own = tensor[tuple(slice(None if each else 1) for each in strides)]
        room = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        text = f"{name}.zeros({room}, dtype={script.expression(tensor.dtype)}){moved}"
        text += f".as_strided({tuple(own.shape)}, {strides}).copy_({_contiguous(script, own, is_blank=is_blank)})"
        text += f".expand({shape})" * (own.shape != shape)
    else:
        text = _contiguous(script, tensor, is_blank=is_blank) + moved
    if isinstance(tensor, torch.nn.Parameter):
        return f"{name}.nn.Parameter({text}{'' if tensor.requires_grad else ', requires_grad=False'})"
    return text


def _compiled(script: Writer, value: Any, wanted: str) -> str | None:
    """What `torch.compile` returned."""
    if tensors.is_module(value) and "dynamo_ctx" in vars(value):
        inner, context = value._orig_mod, value.dynamo_ctx
    elif isinstance(value, FunctionType) and value.__code__.co_name == "compile_wrapper":
        inner, context = vars(value)["_torchdynamo_orig_callable"], scopes.cells(value).get("self")
        if isinstance(inner, FunctionType) and inner.__globals__["__name__"] == "torch._dynamo.external_utils":
            inner = vars(inner).get("__wrapped__", inner)  # PyTorch's own functions get a frame put around them
    else:
        return None
    text = _call(script, f"{script.imported('torch')}.compile", inner, **_compile_options(script, context))
    return script.assigned(wanted or "compiled", value, text)


def _compile_options(script: Writer, context: Any) -> dict[str, Any]:
    """From PyTorch's innards, since nothing else keeps them."""
    backend = getattr(context, "callback", None)
    while backend is not None and not hasattr(backend, "compiler_name"):
        backend = getattr(backend, "_torchdynamo_orig_backend", getattr(backend, "_torchdynamo_orig_callable", None))
    if backend is None:
        raise RequestError(script.field, "can't tell how it was compiled; call torch.compile inside the function")
    options = {"backend": backend.compiler_name, "dynamic": backend.dynamic, **getattr(backend, "kwargs", {})}
    options |= {"options": getattr(backend, "config", None) or options.get("options")}
    options |= {"fullgraph": getattr(context, "fullgraph", None) or None}
    return {name: each for name, each in options.items() if each is not None and each != "inductor"}


def by_state(script: Writer, value: Any, wanted: str) -> str | None:
    """An instance, by the steps that `pickle` would take."""
    if isinstance(value, type | ModuleType | FunctionType | BuiltinFunctionType) or len(scopes.layers(value)) > 1:
        return None
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # anything that an object's own method raises
        return None
    if isinstance(recipe, str):
        return None
    steps: list[Any] = [*recipe, None, None, None]
    maker, args, state, items, pairs = steps[:5]
    maker = f"{script.expression(args[0])}.__new__" if maker.__name__ == "__newobj__" else maker
    name = script.assigned(wanted or type(value).__name__.lower(), value, _call(script, maker, *args))
    for method, parts in (("extend", list(items or ())), ("update", dict(pairs or ()))):
        if parts:
            script.write(_call(script, f"{name}.{method}", parts))
    if tensors.is_module(value):
        _set_module_state(script, name, value, state)
    elif state is not None and hasattr(type(value), "__setstate__"):
        script.write(_call(script, f"{name}.__setstate__", state))
    elif state:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        if attributes:
            script.write(_call(script, f"vars({name}).update", attributes))
        for slot, each in slots.items():
            script.write(_call(script, "object.__setattr__", value, slot, each))
    return name


def _set_module_state(script: Writer, name: str, module: Any, state: dict[str, Any]) -> None:
    """What every module starts with is left out."""
    empty = vars(sys.modules["torch"].nn.Module())
    own = script.expression({key: each for key, each in state.items() if key not in empty or each != empty[key]})
    script.write(f"{name}.__setstate__(vars({script.imported('torch')}.nn.Module()) | {own})")
    if compiled := module._compiled_call_impl:  # which its state leaves out
        script.write(_call(script, f"{name}.compile", **_compile_options(script, scopes.cells(compiled).get("self"))))
