"""Giving a kernel's module the parameters and buffers that the reference has."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from app.backends.runtimes.project_imports import place_of
from app.sandbox.kernel_host import KernelFaultError
from ops.own.calling import Calling

Shape = tuple[int, ...]

# An author may rename a layer, or drop it and keep its tensors. Ties go by the order in which they were made.
_RULES: tuple[Callable[[str, Shape], object], ...] = (
    lambda path, shape: (path, shape),
    lambda path, shape: (path.replace("_", ".").rpartition(".")[2], shape),
    lambda path, shape: shape,
    lambda path, shape: tuple(size for size in shape if size != 1),
)
_MOST_NAMED = 4


class State:
    def __init__(self, module: torch.nn.Module, entry: Any, order: Mapping[str, Any], calling: Calling) -> None:
        """Raises `KernelFaultError` if the module lacks one of the reference's parameters."""
        self._module = module
        own = _tensors_of(module)
        self._remembered = {path: own.pop(path).clone() for path in calling.attributes if path in own}
        wanted = {path: tuple(order["shapes"][name]) for path, name in calling.state.items()}
        found, spare = _matched(wanted, own)
        self._tensors = [(calling.state[path], each) for path, each in found.items()]
        self.names = {name for name, _ in self._tensors}
        """Of the inputs that it holds."""
        absent = {path: wanted[path] for path, name in calling.state.items() if name not in self.names}
        if missing := {path: shape for path, shape in absent.items() if path not in calling.buffers}:
            raise _misfit(entry, missing, {path: tuple(each.shape) for path, each in spare.items()})
        if not calling.state and (learnt := {path: tuple(each.shape) for path, each in module.named_parameters()}):
            raise _misfit(entry, {}, learnt)

    def load(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """In place, as an optimiser would. Gives the module's own tensor for each input."""
        for path, first in self._remembered.items():  # such as a hidden state: every call starts from the first
            holder, _, name = path.rpartition(".")
            setattr(self._module.get_submodule(holder), name, first.clone())
        for name, tensor in self._tensors:
            if tensor.dtype != values[name].dtype:
                tensor.data = tensor.data.to(values[name].dtype)
            tensor.copy_(values[name].reshape(tensor.shape))
        return dict(self._tensors)


def _tensors_of(module: torch.nn.Module) -> dict[str, Tensor]:
    return {
        f"{prefix}.{name}".lstrip(".").replace("_orig_mod.", ""): each
        for prefix, layer in module.named_modules(remove_duplicate=False)
        for name, each in (layer._parameters | layer._buffers | vars(layer)).items()
        if isinstance(each, Tensor)
    }


def _matched(wanted: Mapping[str, Shape], own: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The module's tensors by the reference's paths, and those that are left over by their own."""
    found: dict[str, Tensor] = {}
    spare = dict(own)
    for rule in _RULES:
        offered: dict[object, list[str]] = {}
        for path, tensor in spare.items():
            offered.setdefault(rule(path, tuple(tensor.shape)), []).append(path)
        for path, shape in wanted.items():
            if path not in found and (fitting := offered.get(rule(path, shape))):
                found[path] = spare[fitting.pop(0)]
        # A tensor with two paths is offered once from here on.
        taken, first_paths = set(map(id, found.values())), {id(each): path for path, each in reversed(spare.items())}
        spare = {path: each for path, each in spare.items() if id(each) not in taken and first_paths[id(each)] == path}
    return found, spare


def _misfit(entry: Any, missing: Mapping[str, Shape], spare: Mapping[str, Shape]) -> KernelFaultError:
    def listed(shapes: Mapping[str, Shape]) -> str:
        named = [f"{path} {list(shape)}" for path, shape in shapes.items()]
        return ", ".join(named[:_MOST_NAMED]) + f" and {len(named) - _MOST_NAMED} more" * (len(named) > _MOST_NAMED)

    file = line = None
    with contextlib.suppress(AttributeError):
        code = inspect.unwrap((entry if isinstance(entry, type) else type(entry)).__init__).__code__  # type: ignore[misc]
        file, line = place_of(code.co_filename, code.co_firstlineno) or (None, None)
    if missing:
        message = (
            f"the kernel's module has nothing for the reference's {listed(missing)}"
            f"{f', and has {listed(spare)} instead' if spare else ''}; "
            "give it parameters of the same shapes, and transpose or fuse them in forward"
        )
    else:
        message = (
            f"the kernel's module has {listed(spare)}, and the reference has no parameters; "
            "make the reference a module too, or the kernel a function that takes them"
        )
    return KernelFaultError(message, line, file=file, obstacle="the parameters don't match")
