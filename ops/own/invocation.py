"""Calling a PyTorch function or module as a `Calling` says. This imports PyTorch."""

import contextlib
import dataclasses
import math
import random
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import torch

from ops.errors import ReferenceFaultError
from ops.own.calling import Calling


def arguments_in(text: str, tensors: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    known = {"torch": torch, "inf": math.inf, "nan": math.nan, **tensors}
    return eval(_compiled(text), known)  # type: ignore[no-any-return]


@lru_cache(maxsize=8)
def _compiled(text: str) -> CodeType:
    return compile(f"(lambda *args, **options: (args, options))({text})", "<arguments>", "eval")


def seed_all(seed: int) -> None:
    """So that a source makes the same constants in every process."""
    # torch.manual_seed would also queue a call for each kind of device that is absent, which takes a millisecond.
    for seeder in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seeder(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def made(entry: Any, calling: Calling) -> Any:
    """The function or the module to call."""
    if isinstance(entry, type):
        args, options = arguments_in(calling.init_arguments, {})
        seed_all(calling.seed)
        entry = entry(*args, **options)
    if isinstance(entry, torch.nn.Module) and not calling.training:
        entry.eval()
    return entry


def tensors_in(
    returned: Any, path: tuple[str, ...] = (), *, sort: bool = True
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each with the keys, fields and places that lead to it."""
    if isinstance(returned, torch.Tensor):
        yield path, returned
        return
    items: list[tuple[Any, Any]] = []
    if isinstance(returned, Mapping):
        items = sorted(returned.items(), key=lambda each: str(each[0])) if sort else [*returned.items()]
    elif isinstance(returned, tuple | list):
        items = [*zip(getattr(returned, "__match_args__", range(len(returned))), returned, strict=False)]
    elif dataclasses.is_dataclass(returned):
        items = [(each.name, getattr(returned, each.name)) for each in dataclasses.fields(returned)]
    for key, each in items:
        yield from tensors_in(each, (*path, str(key)), sort=sort)


def keys_in(returned: Any) -> list[str]:
    """Those that lead to tensors, if it is a dict."""
    return sorted({path[0] for path, _ in tensors_in(returned)}) if isinstance(returned, Mapping) else []


def fingerprint(tensor: Any) -> str:
    """Of a parameter's values, whichever float dtype it has."""
    if not (tensor.numel() and tensor.is_floating_point() and tensor.layout is torch.strided) or tensor.is_meta:
        return ""
    return " ".join(f"{tensor[(end,) * tensor.ndim].item():.2g}" for end in (0, -1))


@contextlib.contextmanager
def _left_unchanged(module: Any) -> Iterator[None]:
    """A module may keep a hidden state in a plain attribute. Every call starts from the first."""
    saved = [(vars(each), dict(vars(each))) for each in module.modules()]
    try:
        for attributes, before in saved:
            attributes |= {name: each.clone() for name, each in before.items() if isinstance(each, torch.Tensor)}
        yield
    finally:
        for attributes, before in saved:
            attributes.clear()
            attributes |= before


def forward(target: Any, calling: Calling, tensors: Mapping[str, Any]) -> Any:
    """Whatever the call returns."""
    args, options = arguments_in(calling.arguments, tensors)
    if not isinstance(target, torch.nn.Module):
        return target(*args, **options)
    state = {path: tensors[name] for path, name in calling.state.items()}
    with _left_unchanged(target):
        return torch.func.functional_call(target, state, args, options, tie_weights=False)


def outputs_of(target: Any, calling: Calling, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """By name, gradients included. A gradient is None if no output depends on its input."""
    with torch.set_grad_enabled(bool(calling.gradients)):
        leaves = {name: tensors[name].detach().requires_grad_() for name in calling.gradients}
        # A leaf can't be written to.
        given = {
            **tensors,
            **{name: each.clone() if name in calling.changed else each for name, each in leaves.items()},
        }
        found = [each for _, each in tensors_in(forward(target, calling, given))]
        if len(found) != len(calling.outputs):
            raise ReferenceFaultError(f"it returned {len(calling.outputs)} tensors at first, and now {len(found)}")
        outputs = dict(zip(calling.outputs, found, strict=True))
        outputs |= {output: given[name] for name, output in calling.written.items()}
        if leaves:
            ends = [outputs[name] for name in calling.cotangents]
            cotangents = [tensors[name] for name in calling.cotangents.values()]
            gradients = torch.autograd.grad(ends, [*leaves.values()], cotangents, allow_unused=True)
            outputs |= zip(calling.gradients.values(), gradients, strict=True)
    return {name: each if each is None else each.detach() for name, each in outputs.items()}
