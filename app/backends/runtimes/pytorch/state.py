"""Giving a kernel's module the parameters and buffers that the reference has."""

import contextlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from app.backends.runtimes.project_imports import place_of
from app.sandbox.kernel_host import KernelFaultError
from ops.own.calling import Calling
from ops.own.invocation import fingerprint

Shape = tuple[int, ...]

_MOST_NAMED = 4


class _Known(NamedTuple):
    """What a parameter or a buffer can be recognised by."""

    path: str
    shape: Shape
    fingerprint: str
    is_parameter: bool


class _Rule(NamedTuple):
    key: Callable[[_Known], object]
    is_guess: bool = True
    allows_ties: bool = True
    """They go by the order in which the tensors were made."""


# An author may rename a layer, or drop it and keep its tensors.
_RULES = (
    _Rule(lambda each: (each.path, each.shape), is_guess=False),
    _Rule(lambda each: (each.path.replace("_", "."), each.shape), is_guess=False),
    _Rule(lambda each: (each.fingerprint, each.shape, each.is_parameter), allows_ties=False),
    _Rule(lambda each: (each.path.replace("_", ".").rpartition(".")[2], each.shape)),
    _Rule(lambda each: each.shape),
    _Rule(lambda each: tuple(size for size in each.shape if size != 1)),
)


class State:
    def __init__(self, module: torch.nn.Module, entry: Any, order: Mapping[str, Any], calling: Calling) -> None:
        """Raises `KernelFaultError` if the module lacks one of the reference's parameters."""
        self._module = module
        own = _tensors_of(module)
        self._remembered = {path: own.pop(path).clone() for path in calling.attributes if path in own}
        wanted = {
            path: _Known(path, tuple(order["shapes"][name]), calling.fingerprints[name], path not in calling.buffers)
            for path, name in calling.state.items()
        }
        # Such as a mask. The kernel's own of the same shape may mean something else.
        constants = {path for path in calling.buffers if not _varies(wanted[path], calling)}
        found, self._guesses, spare = _matched(wanted.values(), constants, own)
        self._inputs = {ours: calling.state[theirs] for theirs, ours in found.items()}
        """By the module's own paths, since it may replace a tensor."""
        self.names = set(self._inputs.values())
        """Of the inputs that it holds."""
        absent = [wanted[path] for path, name in calling.state.items() if name not in self.names]
        if missing := {each.path: each.shape for each in absent if each.is_parameter}:
            raise _misfit(entry, missing, {path: tuple(each.shape) for path, each in spare.items()})
        learnt = {path: tuple(each.shape) for path, each in module.named_parameters() if not is_lazy(each)}
        if learnt and not (calling.state or calling.is_class):
            raise _misfit(entry, {}, learnt)
        if calling.is_class and isinstance(entry, type):
            self._cast_others(getattr(torch, order["dtype"]))

    def _cast_others(self, dtype: torch.dtype) -> None:
        """As `module.to(dtype)` does, and as the reference's were."""
        given = set(map(id, self._given(_tensors_of(self._module)).values()))
        for each in (*self._module.parameters(), *self._module.buffers()) if dtype.is_floating_point else ():
            if each.dtype is torch.float32 and id(each) not in given:
                each.data = each.data.to(dtype)

    def _given(self, own: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {path: own[path] for path in self._inputs if path in own}

    def hints(self) -> list[str]:
        """Why a module that is right with its own first parameters may be wrong with others."""
        own = _tensors_of(self._module)
        given = {id(each): each.numel() for each in self._given(own).values()}
        copies = [
            path
            for path, each in own.items()
            if id(each) not in given
            and each.is_floating_point()
            and 1 < each.numel() >= min(given.values(), default=inf)
        ]
        hints = {
            f"parameters get new values before each call, and the module's other tensors don't: {_listed(copies)}; "
            "if one is a transposed, cast or fused copy, make it in every forward": copies,
            f"the reference's parameters were matched by their shapes: {_listed(self._guesses)}; if one is mistaken or "
            "transposed, give it the reference's name and layout": self._guesses,
        }
        return [text for text, applies in hints.items() if applies]

    def load(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """In place, as an optimiser would. Gives the module's own tensor for each input."""
        for path, first in self._remembered.items():  # such as a hidden state: every call starts from the first
            holder, _, name = path.rpartition(".")
            setattr(self._module.get_submodule(holder), name, first.clone())
        given = self._given(_tensors_of(self._module))
        pairs = [(tensor, values[self._inputs[path]]) for path, tensor in given.items()]
        with torch._C.DisableTorchFunction():  # `FakeCuda` would take longer than the copies
            for tensor, value in pairs:
                # float32 is the default, which leaves a module with the precision that it chose.
                are_floats = tensor.is_floating_point() and value.is_floating_point()
                if are_floats and value.dtype not in (torch.float32, tensor.dtype):
                    with torch._C._EnableTorchFunction():
                        tensor.data = tensor.data.to(value.dtype)
                tensor.copy_(value if value.shape == tensor.shape else value.reshape(tensor.shape))
        return {self._inputs[path]: each for path, each in given.items()}


def _tensors_of(module: torch.nn.Module) -> dict[str, Tensor]:
    return {
        f"{prefix}.{name}".lstrip(".").replace("_orig_mod.", ""): each
        for prefix, layer in module.named_modules(remove_duplicate=False)
        for name, each in (*layer._parameters.items(), *layer._buffers.items(), *vars(layer).items())
        if isinstance(each, Tensor) and not is_lazy(each)
    }


def _varies(buffer: _Known, calling: Calling) -> bool:
    is_written = calling.state[buffer.path] in calling.changed and bool(buffer.shape)
    return is_written or buffer.path.endswith(("running_mean", "running_var"))


def _matched(
    wanted: Iterable[_Known], constants: set[str], own: Mapping[str, Tensor]
) -> tuple[dict[str, str], list[str], dict[str, Tensor]]:
    """The module's paths by the reference's, the guesses among those, and its tensors that are left over."""
    found: dict[str, str] = {}
    guesses = []
    spare = [
        _Known(path, tuple(each.shape), fingerprint(each), isinstance(each, torch.nn.Parameter))
        for path, each in own.items()
    ]
    for rule in _RULES:
        offered = _grouped(spare, rule)
        wanted = [each for each in wanted if each.path not in found and not (rule.is_guess and each.path in constants)]
        for key, alike in _grouped(wanted, rule).items():
            if rule.allows_ties or len(alike) == len(offered[key]) == 1:
                for theirs, ours in zip(alike, offered[key], strict=False):
                    found[theirs.path] = ours.path
                    guesses += [f"{theirs.path} as {ours.path}"] * rule.is_guess
        # A tensor with two paths is offered once from here on.
        taken = {id(own[path]) for path in found.values()}
        firsts = {id(own[each.path]): each for each in reversed(spare)}
        spare = [each for each in spare if (key := id(own[each.path])) not in taken and firsts[key] is each]
    return found, guesses, {each.path: own[each.path] for each in spare}


def _grouped(tensors: Iterable[_Known], rule: _Rule) -> defaultdict[object, list[_Known]]:
    groups = defaultdict(list)
    for each in tensors:
        groups[rule.key(each)].append(each)
    return groups


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED])[:400] + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


def _misfit(entry: Any, missing: Mapping[str, Shape], spare: Mapping[str, Shape]) -> KernelFaultError:
    def listed(shapes: Mapping[str, Shape]) -> str:
        return _listed([f"{path} {list(shape)}" for path, shape in shapes.items()])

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
