"""Calling the functions with which a task makes its inputs, in KernelBench's form or in GPU MODE's."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from app.references.source import function_in
from ops.errors import SpecError
from ops.own.invocation import seed_all

_ZEROED = {torch.empty: torch.zeros, torch.empty_like: torch.zeros_like, torch.Tensor.new_empty: torch.Tensor.new_zeros}


class _NothingEmpty(TorchFunctionMode):  # type: ignore[misc]
    """A task may hand over room for the result. What lay there before must not change the verdict."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        return _ZEROED.get(function, function)(*args, **options or {})


def init_inputs(module: ModuleType) -> Any:
    seed_all(0)
    return module.get_init_inputs() if hasattr(module, "get_init_inputs") else []


def is_gpu_modes(module: ModuleType) -> bool:
    return hasattr(module, "generate_input") and not hasattr(module, "get_inputs")


def inputs(module: ModuleType, sizes: Mapping[str, Any], seed: int = 0) -> Any:
    """The call's arguments."""
    seed_all(seed)
    with _NothingEmpty():
        if not is_gpu_modes(module):
            return function_in(module, "get_inputs")()
        parameters = inspect.signature(module.generate_input).parameters
        known = {**sizes, "seed": sizes.get("seed", 0) + seed}
        if missing := [name for name, each in parameters.items() if name not in known and each.default is each.empty]:
            way_out = "give one of the tests in task.yml, with whatever is no integer in `attrs`"
            raise SpecError("sizes", f"generate_input takes {', '.join(missing)}; {way_out}")
        return [module.generate_input(**{name: known[name] for name in parameters if name in known})]
