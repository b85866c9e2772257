"""Which axes a reference may be cut along.

The function runs on stand-ins that hold axes and no values. An axis stays free only if every step treats its positions
alike and apart, and nothing reads its size. Any step that is not known here ends the trace, and then nothing is cut.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from ops.dtypes import Array
from ops.layout import Shape

_ELEMENTWISE = ("where", "clip", "copy", "round", "around", "nan_to_num", "zeros_like", "ones_like", "astype")
_REDUCING = ("sum", "mean", "var", "std", "prod", "max", "amax", "min", "amin", "argmax", "argmin", "any", "all")
_SCANNING = ("cumsum", "cumprod", "sort", "argsort")
_PERMUTING = ("transpose", "swapaxes", "moveaxis", "expand_dims", "matrix_transpose")
_METHODS = {*_REDUCING, "clip", "round", "copy", "cumsum", "cumprod", "argsort", "swapaxes"}


class Untraceable(BaseException):
    """No `Exception`, so that the function's own handlers don't take it."""


class Axis:
    """Axes that have to line up are joined, and then share a root."""

    def __init__(self, size: int, *, pinned: bool = False) -> None:
        self.size, self.pinned, self._parent = size, pinned or size < 2, self

    @property
    def root(self) -> "Axis":
        while self._parent is not self._parent._parent:
            self._parent = self._parent._parent
        return self._parent

    def pin(self) -> int:
        self.root.pinned = True
        return self.size

    def join(self, other: "Axis") -> "Axis":
        if 1 in (self.size, other.size):
            return other if self.size == 1 else self
        if self.size != other.size:
            raise Untraceable
        self.root.pinned |= other.root.pinned
        other.root._parent = self.root
        return self


Axes = tuple[Axis, ...]


class _Shape:
    """No tuple, since NumPy would read one without asking."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes

    def __len__(self) -> int:
        return len(self._axes)

    def __getitem__(self, index: int | slice) -> int | Shape:
        return tuple(map(Axis.pin, self._axes[index])) if isinstance(index, slice) else self._axes[index].pin()

    def __eq__(self, other: object) -> bool:
        return self[:] == other

    def __repr__(self) -> str:
        return repr(self[:])


class Traced(NDArrayOperatorsMixin):
    """`sample` has one element. NumPy checks each call on it, and it gives the dtype."""

    def __init__(self, axes: Sequence[Axis], sample: Any, seen: list[Axes]) -> None:
        self.axes, self.sample, self._seen = tuple(axes), np.asarray(sample), seen
        self.ndim, self.dtype, self.shape = len(axes), self.sample.dtype, _Shape(self.axes)
        if self.sample.shape != (1,) * self.ndim:
            raise Untraceable
        seen.append(self.axes)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(getattr(np, name), self)
        raise Untraceable

    @property
    def T(self) -> Any:
        return self.transpose()

    def transpose(self, *order: Any) -> "Traced":
        return self._permuted(lambda array: array.transpose(*order))

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        return Traced(self.axes, self.sample.astype(dtype), self._seen)

    def derived(self, axes: Sequence[Axis], dtype: Any) -> "Traced":
        """Another tensor of the same trace, from steps that were followed elsewhere."""
        return Traced(axes, np.ones((1,) * len(axes), dtype), self._seen)

    def __bool__(self) -> bool:
        raise Untraceable

    def __iter__(self) -> Iterator[Any]:
        raise Untraceable

    def __getitem__(self, index: Any) -> "Traced":
        parts = list(index) if isinstance(index, tuple) else [index]
        if any(type(each) not in (int, slice, type(None), type(...)) for each in parts):
            raise Untraceable
        at = parts.index(...) if ... in parts else len(parts)
        parts[at : at + 1] = [slice(None)] * (self.ndim - sum(each not in (None, ...) for each in parts))
        axes, remaining = [], iter(self.axes)
        for part in parts:
            axis = Axis(1) if part is None else next(remaining)
            if part in (None, slice(None)):
                axes.append(axis)
            elif isinstance(kept := range(axis.pin())[part], range):
                axes.append(Axis(len(kept), pinned=True))
        return Traced(axes, self.sample.reshape((1,) * len(axes)), self._seen)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = (), **options: Any) -> Any:
        if method != "__call__" or options.keys() - {"dtype"} or (out and out[0] is not operands[0]):
            raise Untraceable
        if out and not isinstance(out[0], Traced):
            raise Untraceable
        if ufunc is np.matmul:
            return self._product(*map(self._lift, operands))
        if ufunc.signature:
            raise Untraceable
        return self._broadcast(partial(ufunc, **options), operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if function.__module__ != "numpy" or options.keys() & {"out", "where", "shape", "mean", "initial"}:
            raise Untraceable
        if name in _ELEMENTWISE and (name != "where" or len(args) == 3) and not any(map(np.ndim, options.values())):
            return self._broadcast(partial(function, **options), args)
        if name == "einsum":
            return self._einsum(args[0], *map(self._lift, args[1:]))
        if args[0] is not self:
            raise Untraceable
        if name in _PERMUTING:
            return self._permuted(lambda array: function(array, *args[1:], **options))
        axis = args[1] if len(args) > 1 else options.get("axis")
        if name not in _REDUCING + _SCANNING or len(args) > 2 or axis is None:
            raise Untraceable
        axes, sample = list(self.axes), function(self.sample, *args[1:], **options)
        for at in sorted(normalize_axis_tuple(axis, self.ndim), reverse=True):
            axes[at].pin()
            if name in _REDUCING:
                axes[at : at + 1] = [Axis(1)] if options.get("keepdims") else []
        return Traced(axes, sample, self._seen)

    def _lift(self, operand: Any) -> "Traced":
        if isinstance(operand, Traced):
            return operand
        constant = np.asarray(operand)
        axes = [Axis(size, pinned=True) for size in constant.shape]
        return Traced(axes, np.ones((1,) * constant.ndim, constant.dtype), self._seen)

    def _broadcast(self, function: Callable[..., Any], operands: Sequence[Any]) -> "Traced":
        lifted = [
            self._lift(each) if isinstance(each, Traced | np.ndarray | list | tuple) else each for each in operands
        ]
        sample = function(*(each.sample if isinstance(each, Traced) else each for each in lifted))
        return Traced(_aligned(*(each.axes for each in lifted if isinstance(each, Traced))), sample, self._seen)

    def _product(self, a: "Traced", b: "Traced") -> "Traced":
        inner = b.axes[-min(b.ndim, 2)]
        if inner.size != a.axes[-1].size:
            raise Untraceable
        inner.join(a.axes[-1]).pin()
        axes = (*_aligned(a.axes[:-2], b.axes[:-2]), *a.axes[-2:-1], *b.axes[1:][-1:])
        return Traced(axes, a.sample @ b.sample, self._seen)

    def _einsum(self, subscripts: str, *operands: "Traced") -> "Traced":
        given, wanted = subscripts.replace(" ", "").split("->")
        if "." in given:
            raise Untraceable
        by_label: dict[str, Axis] = {}
        for labels, operand in zip(given.split(","), operands, strict=True):
            for label, axis in zip(labels, operand.axes, strict=True):
                by_label[label] = by_label.get(label, axis).join(axis)
        for label in by_label.keys() - set(wanted):
            by_label[label].pin()
        sample = np.einsum(subscripts, *(each.sample for each in operands))
        return Traced([by_label[label] for label in wanted], sample, self._seen)

    def _permuted(self, move: Callable[[Array], Array]) -> "Traced":
        """Each axis is marked by a size of its own, and found again after the move."""
        marks = move(np.broadcast_to(0, range(2, self.ndim + 2))).shape
        return Traced([self.axes[mark - 2] if mark > 1 else Axis(1) for mark in marks], move(self.sample), self._seen)


def _aligned(*tensors: Axes) -> list[Axis]:
    joined = [Axis(1) for _ in range(max(map(len, tensors)))]
    for axes in tensors:
        for at in range(-len(axes), 0):
            joined[at] = joined[at].join(axes[at])
    return joined


def trace(
    call: Callable[[dict[str, Any]], dict[str, Any]], shapes: dict[str, Shape], samples: dict[str, Any]
) -> dict[str, Axes] | None:
    """The root axes of each input and output, and of the largest intermediate as `_largest`. None if unknown."""
    seen: list[Axes] = []
    tensors = {name: Traced([*map(Axis, shape)], samples[name], seen) for name, shape in shapes.items()}
    try:
        outputs = call(tensors)
    except (Exception, Untraceable):
        return None
    if not all(isinstance(each, Traced) for each in outputs.values()):
        return None
    for axes in seen:
        roots = [axis.root for axis in axes]
        for root in roots:
            # Twice in one tensor, its positions meet. If an output lacks it, blocks would share that output.
            if roots.count(root) > 1 or not all(root in [axis.root for axis in out.axes] for out in outputs.values()):
                root.pin()
    found = {name: tensor.axes for name, tensor in (tensors | outputs).items()}
    largest = max([*found.values(), *seen], key=lambda axes: math.prod(axis.size for axis in axes))
    found |= {} if largest in found.values() else {"_largest": largest}
    return {name: tuple(axis.root for axis in axes) for name, axes in found.items()}
