"""Writing a call's arguments as the text that `Calling` holds, and giving its tensors names."""

import inspect
import itertools
import keyword
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ops.errors import ReferenceFaultError, SpecError, unknown

_MOST_SPELLED_ELEMENTS = 1 << 16
_RESERVED = ("torch", "inf", "nan")
_Parameter = inspect.Parameter


def free_name(wanted: str, taken: Collection[str]) -> str:
    """An identifier like `wanted` that C can use too."""
    name = re.sub(r"\W", "_", wanted, flags=re.ASCII).lstrip("_")[-150:]
    name = name if name[:1].isalpha() else f"p{name}"
    others = (f"{name}_{number}" for number in itertools.count(2))
    return next(
        each
        for each in itertools.chain([name], others)
        if each not in taken and each not in _RESERVED and not keyword.iskeyword(each)
    )


def parameters_of(function: Callable[..., Any]) -> list[_Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # PyTorch's own functions have no signature
        return [_Parameter("x", _Parameter.VAR_POSITIONAL), _Parameter("options", _Parameter.VAR_KEYWORD)]


def spelled(value: Any, name: str, tensors: dict[str, Any] | None = None) -> str:
    """Its tensors are put in `tensors`, or else written out."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, torch.Tensor) and tensors is not None:
        tensors[name := free_name(name, tensors)] = value
        return name
    if isinstance(value, torch.Tensor) and value.numel() <= _MOST_SPELLED_ELEMENTS:
        return f"torch.tensor({value.tolist()}, dtype={value.dtype}).reshape({tuple(value.shape)})"
    if isinstance(value, tuple | list):
        items = "".join(f"{spelled(each, f'{name}_{at}', tensors)}, " for at, each in enumerate(value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, dict):
        items = ", ".join(
            f"{spelled(key, name)}: {spelled(each, f'{name}_{key}', tensors)}" for key, each in value.items()
        )
        return f"{{{items}}}"
    if value is None or isinstance(value, torch.dtype) or type(value) in (bool, int, float, str):
        return repr(value)
    for prefix, holder in (("torch.nn", torch.nn), ("torch.nn.functional", torch.nn.functional), ("torch", torch)):
        if getattr(holder, called := getattr(value, "__name__", ""), None) is value:
            return f"{prefix}.{called}"
    raise ReferenceFaultError(
        f"the argument {name} is a {type(value).__name__}, which can't be handed to the kernel; "
        "pass numbers, strings, dtypes, or lists and dicts of them, and make the rest inside the module"
    )


def from_values(function: Callable[..., Any], values: Any, tensors: dict[str, Any] | None = None) -> str:
    """For what `get_inputs` or `get_init_inputs` returned."""
    if isinstance(values, dict):
        return ", ".join(f"{name}={spelled(each, name, tensors)}" for name, each in values.items())
    values = values if isinstance(values, tuple | list) else [] if values is None else [values]
    parameters = parameters_of(function)
    names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "x")
    names += [f"{rest}{at}" for at in range(len(values))]
    return ", ".join(spelled(each, name, tensors) for name, each in zip(names, values, strict=False))


def from_names(function: Callable[..., Any], inputs: Sequence[str], attrs: Mapping[str, Any]) -> str:
    """By position as far as possible, so that a kernel may give its parameters other names."""
    left = {name: name for name in inputs} | {name: spelled(value, name) for name, value in attrs.items()}
    parameters = parameters_of(function)
    names, positional = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL], []
    for each in parameters:
        is_option = each.name in attrs and each.default is not each.empty and each.kind is not each.POSITIONAL_ONLY
        if each.kind is each.VAR_POSITIONAL:
            positional += [left.pop(name) for name in inputs if name not in names]
        elif each.kind > each.VAR_POSITIONAL or each.name not in left or is_option:
            break
        else:
            positional.append(left.pop(each.name))
    for name in () if any(each.kind is each.VAR_KEYWORD for each in parameters) else left:
        if name not in names:
            field = "attrs" if name in attrs else "shapes"
            raise SpecError(f"{field}.{name}", unknown("parameter of the reference", name, names))
    return ", ".join([*positional, *(f"{name}={text}" for name, text in left.items())])
