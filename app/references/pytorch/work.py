"""How much work a task is at some sizes. It runs on meta tensors, so nothing is allocated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from app.references.pytorch import tasks
from app.references.source import Source, function_in
from ops.own.description import Budget
from ops.own.nesting import among, replaced

_ELEMENTS_PER_STEP = 1000  # what a step costs beside its elements
_MOST_STEPS = 4000
_META = torch.device("meta")


class _TooLong(BaseException):
    """No `Exception`, so that the task's own handlers don't take it."""


@dataclass
class Work:
    elements: int = 0
    flops: int = 0
    steps: int = 0
    held: int = 0
    """The elements of the inputs and the parameters."""
    dimensions: set[int] = field(default_factory=set)
    """Of those."""
    single: set[tuple[Any, ...]] = field(default_factory=set)
    """Each kind of step whose result has an axis of size 1, with the places of those."""
    fault: tuple[type, int | None] | None = None
    """What it raised, and at which line. It may need values that a meta tensor lacks."""

    def cost(self, budget: Budget) -> float:
        """As a share of the budget."""
        total = self.held + self.elements + self.flops / budget.flops_per_element + self.steps * _ELEMENTS_PER_STEP
        return total / budget.elements

    @property
    def is_cut_short(self) -> bool:
        return self.steps > _MOST_STEPS

    def is_like(self, other: "Work") -> bool:
        """Whether it still runs at its smaller sizes, with no axis collapsed to 1."""
        if other.fault or other.is_cut_short:
            return self.fault in (None, other.fault)
        return not self.fault and self.single <= other.single


class OnMeta(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.work: Work | None = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        if op is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return 0.0 if args[0].is_floating_point() else 1
        # Random values are slow to fake, and change no shape.
        if torch.Tag.nondeterministic_seeded in op.tags and torch.Tag.inplace in op.tags:
            return args[0]
        args, options = replaced(lambda each: each.to(_META), (args, options or {}))
        result = op(*args, **options | ({"device": _META} if "device" in options else {}))
        if work := self.work:
            tensors = list(among(result))
            work.steps += 1
            if not op.is_view:
                work.elements += sum(each.numel() for each in tensors)
                work.single |= {(op, *(size == 1 for size in each.shape)) for each in tensors if 1 in each.shape}
            if count := flop_registry.get(op.overloadpacket):
                work.flops += count(*args, **options, out_val=result)
            if work.is_cut_short:
                raise _TooLong
        return result


def measured(source: Source, sizes: Mapping[str, int]) -> Work:
    work = Work()

    def hold(tensors: Any) -> None:
        tensors = list(among(tensors))
        work.dimensions |= {size for each in tensors for size in each.shape}
        work.held += sum(each.numel() for each in tensors)

    try:
        with torch.no_grad(), OnMeta() as mode:
            module = source.run(sizes)
            hold(inputs := tasks.inputs(module, sizes))
            target = function_in(module, source.entry)
            if isinstance(target, type):
                target = _called(target, tasks.init_inputs(module))
            if isinstance(target, torch.nn.Module):
                hold([*target.parameters(), *target.buffers()])
            mode.work = work
            _called(target, inputs)
    except _TooLong:
        pass
    except Exception as error:
        work.fault = type(error), source.line_of(error)
    source.forget_files()
    return work


def _called(function: Any, values: Any) -> Any:
    if isinstance(values, dict):
        return function(**values)
    return function(*values if isinstance(values, tuple | list) else [] if values is None else [values])
