"""Which axes PyTorch code may be cut along.

The ops show where elements meet. They don't show Python reading a size, as in `x / len(x)` or `x.view(4, -1)`. So the
code is run again with its free axes cut short, and has to take the same steps.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch

from ops.dtypes import DType, as_operand
from ops.layout import Shape
from ops.own.aten import TorchFunction, axes, layouts
from ops.own.aten.axes import Dims, TracedStorage
from ops.own.aten.dispatch import Dispatch
from ops.own.aten.layouts import Layout
from ops.own.aten.tensors import Hollow, as_array, numpy_dtype, torch_dtype
from ops.own.nesting import among, replaced
from ops.own.tracing import Axis, Traced, Untraceable

_MOST_REPEATED = 0.25
"""Of the work, what every block may have to do again."""
_SIZES = ("size", "stride", "N")


def traced(function: TorchFunction, inputs: Mapping[str, Traced], dtypes: Mapping[str, DType]) -> dict[str, Traced]:
    given = {name: each.axes for name, each in inputs.items()}
    whole = _Tracer(function, given, dtypes)
    outputs = {name: tuple(map(_single, dims)) for name, (dims, _) in whole.outputs.items()}
    free = _worth_cutting(whole.made, {axis.root for each in given.values() for axis in each}, outputs.values())

    def can_cut(roots: Collection[Axis]) -> bool:
        for size in (1, 2) if roots else ():
            sizes = dict.fromkeys(roots, size)
            cut = {name: tuple(map(Axis, _shape(each, sizes))) for name, each in given.items()}
            try:
                block = _Tracer(function, cut, dtypes)
            except Exception:
                return False
            wanted = {name: _shape(each, sizes) for name, each in outputs.items()}
            if block.steps != whole.steps or {name: each.shape for name, (_, each) in block.outputs.items()} != wanted:
                return False
            # A tensor that takes its size from Python, as `ones(len(x))` does, shrinks too, though no op has tied it.
            if list(map(_elements, block.read)) != [math.prod(_shape(each, sizes)) for each in whole.read]:
                return False
        return True

    if not can_cut(free):
        some = [root for root in free if len(free) > 1 and can_cut([root])]
        free = some if len(some) < 2 or can_cut(some) else []
    for each in (*given.values(), *outputs.values(), *whole.made):
        axes.pin([tuple(axis for axis in each if axis.root not in free)])
    first = next(iter(inputs.values()))
    first.derived(max(whole.made, key=_elements, default=()), first.dtype)
    return {name: first.derived(outputs[name], _as_computed(each.dtype)) for name, (_, each) in whole.outputs.items()}


def _single(dim: axes.Dim) -> Axis:
    """An output's block is a box, so merged axes can't be cut."""
    return dim[0] if len(dim) == 1 else Axis(math.prod(axis.pin() for axis in dim), pinned=True)


def _flat(dims: Dims) -> axes.Dim:
    return tuple(axis for dim in dims for axis in dim)


def _elements(tensor: axes.Dim) -> int:
    return math.prod(axis.size for axis in tensor)


def _shape(tensor: axes.Dim, sizes: Mapping[Axis, int]) -> Shape:
    return tuple(sizes.get(axis.root, axis.size) for axis in tensor)


def _as_computed(dtype: Any) -> DType:
    return as_operand(np.empty(0, numpy_dtype(dtype))).dtype


def _worth_cutting(made: Collection[axes.Dim], roots: set[Axis], outputs: Collection[axes.Dim]) -> list[Axis]:
    def times_in(tensor: axes.Dim, root: Axis) -> int:
        return sum(axis.root is root for axis in tensor)

    return [
        root
        for root in roots
        if not root.pinned
        and all(times_in(each, root) == 1 for each in outputs)
        and all(times_in(each, root) < 2 for each in made)
        and sum(_elements(each) for each in made if not times_in(each, root))
        <= _MOST_REPEATED * sum(map(_elements, made))
    ]


class _Tracer(Dispatch):
    """One run, on tensors that hold axes and no values."""

    def __init__(self, function: TorchFunction, inputs: Mapping[str, axes.Dim], dtypes: Mapping[str, DType]) -> None:
        super().__init__()
        self.steps: list[object] = []
        """Each with all that decides it, but for its tensors' sizes."""
        self.read: list[axes.Dim] = []
        """The axes of each step's operands."""
        self.made: list[axes.Dim] = []
        """The axes of each step's results."""
        tensors = {}
        for name, each in inputs.items():
            layout = Layout.contiguous(tuple(axis.size for axis in each), torch_dtype(dtypes[name]))
            tensors[name] = Hollow(TracedStorage(tuple((axis,) * (axis.size != 1) for axis in each), layout), layout)
        with self.running():
            results = function(tensors)
        self.outputs = {name: (self._dims(each), Layout.of(each)) for name, each in results.items()}

    def _dims(self, tensor: Any) -> Dims:
        if tensor.is_complex():
            raise Untraceable
        storage: TracedStorage = self.hollow(tensor).held
        return storage.seen_through(Layout.of(tensor))

    def constant(self, whole: Any) -> TracedStorage:
        self.steps.append(hash(as_array(whole).tobytes()))
        return TracedStorage(axes.fresh(whole.shape, pinned=True), Layout.of(whole))

    def write(self, target: Hollow, source: Hollow) -> None:
        axes.broadcast(self._dims(target), self._dims(source))

    def mapped(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        tensors = list(among((args, options)))
        if layouts.is_shaped_by_values(op, args) or torch.Tag.data_dependent_output in op.tags:
            raise Untraceable
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | options
        operands = list(map(self._dims, tensors))
        if op._opname != "clone":  # which PyTorch spares where an axis has one element
            settings = {name: each for name, each in given.items() if name not in _SIZES}
            self.steps.append((op, repr(replaced(lambda each: each.ndim, settings))))
            self.read += map(_flat, operands)
        found = layouts.of_results(op, args, options)
        shapes = [each.shape for each in among(found, Layout)]
        results = axes.of_results(op, given, operands, shapes)
        self.made += map(_flat, results)
        remaining = iter(results)
        return replaced(lambda each: Hollow(TracedStorage(next(remaining), each.dense), each.dense), found, Layout)

    unmapped = mapped
