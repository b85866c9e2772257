"""A kernel's function or module, called as its reference is."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

import torch
from torch import Tensor

from app.backends.runtimes.pytorch import state
from app.backends.runtimes.pytorch.backward import Backward
from app.backends.runtimes.pytorch.tensors import named
from ops.own import invocation
from ops.own.calling import Calling


class Entry:
    def __init__(self, entry: Any, order: Mapping[str, Any], device: torch.device) -> None:
        self.calling = calling = Calling(**order["calling"])
        self._in_place: Mapping[str, str] = order["in_place"]
        self._spent = {*calling.changed, *order["overwrites"]} - {*self._in_place.values()}
        (attrs,), _ = invocation.arguments_in(order["attrs"], {})
        if isinstance(entry, type) and issubclass(entry, torch.autograd.Function):
            entry = cast(Any, entry).apply
        elif isinstance(entry, type) and (settings := _named_by(entry, attrs)):
            calling.init_arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        self._target = invocation.made(entry, calling)
        is_module = isinstance(self._target, torch.nn.Module)
        self._options = _named_by(self._target.forward if is_module else self._target, attrs)
        self.state = state.State(self._target.to(device), entry, order, calling) if is_module else None

    def bound(self, inputs: Mapping[str, Tensor], backward: Backward | None) -> Callable[[], dict[str, Tensor]]:
        """The call, which gives the outputs by name, gradients included. `inputs` has the module's own state."""
        calling, own = self.calling, self.state.names if self.state else ()
        with torch.set_grad_enabled(backward is not None):
            leaves = {name: (inputs[name] if name in own else inputs[name].detach()) for name in calling.gradients}
            given = {**inputs, **{name: each.requires_grad_() for name, each in leaves.items()}}
            given |= {name: given[name].clone() for name in self._spent if name not in own}
        args, options = invocation.arguments_in(calling.arguments, given)
        if not self.state:  # a function gets a module's parameters after its inputs
            args += tuple(given[name] for name in dict.fromkeys(calling.state.values()))

        def call() -> dict[str, Tensor]:
            with torch.set_grad_enabled(backward is not None):
                outputs = named(self._target(*args, **options, **self._options), calling, self._in_place)
                outputs |= {output: given[name] for name, output in calling.written.items()}
                return backward.run(outputs, leaves) if backward else outputs

        return call


def _named_by(function: Any, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attrs that it has a parameter for."""
    with contextlib.suppress(ValueError, TypeError):  # PyTorch's own functions have no signature
        return {name: attrs[name] for name in inspect.signature(function).parameters if name in attrs}
    return {}
