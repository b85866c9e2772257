"""Tensors too long to evaluate whole. Elementwise steps wait, and a reduction or a judge runs them piece by piece.

Any other step gets the whole tensor, so the bounds never depend on what can be put off.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ops.blocks import cuts
from ops.bounds import assembly, reuse
from ops.bounds.accumulation import Totals, totals_along
from ops.bounds.arithmetic import Arithmetic
from ops.bounds.array import Bounded, delivered, numbered
from ops.bounds.lazy import lazy
from ops.bounds.rules import apply
from ops.dtypes import Array, DType
from ops.layout import Shape

LONGEST_WHOLE = 1 << 19
PIECE = 1 << 18
# Each reduction takes the waiting steps again, so a longer chain is evaluated and kept.
_MOST_WAITING = 8

Index = tuple[Any, ...]
Piece = Callable[[Index, dict[Any, Bounded]], Bounded]
"""Evaluates the part under an index. The dict holds the steps already taken for that part."""


def operands(tensors: Sequence[Array], arithmetic: Arithmetic) -> list[Bounded]:
    """A reference's inputs. If one is long, so is each that lines up with its longest axis."""
    largest = max(tensors, key=lambda each: each.size)
    if largest.size <= LONGEST_WHOLE:
        return [Bounded.of_input(each, arithmetic) for each in tensors]
    axis = int(np.argmax(largest.shape)) - largest.ndim

    def operand(tensor: Array) -> Bounded:
        if not _spans(tensor, axis, largest.shape[axis]):
            return Bounded.of_input(tensor, arithmetic)
        return Long(lambda index, _: Bounded.of_input(tensor[index], arithmetic), tensor.shape, axis)

    return list(map(operand, tensors))


def _spans(tensor: Any, axis: int, length: int) -> bool:
    return bool(tensor.ndim >= -axis and tensor.shape[axis] == length)


def index_along(axis: int, cut: slice) -> Index:
    return (..., cut, *(slice(None),) * (-axis - 1))


class Long(Bounded):
    """`axis` counts from the end, as broadcasting does. `waiting` is the length of the chain of steps behind it.

    A piece takes `step` places along the axis, or more if those hold few elements.
    """

    def __init__(self, piece: Piece, shape: Shape, axis: int, waiting: int = 0, step: int = 1) -> None:
        def once(index: Index, taken: dict[Any, Bounded]) -> Bounded:
            if piece not in taken:
                with reuse.numbering(None):  # a step counts when it is put off, however often it is then taken
                    taken[piece] = piece(index, taken)
            return taken[piece]

        self._piece, self._shape, self.axis, self._waiting = once, shape, axis, waiting
        self.step = max(PIECE * math.prod(shape[axis:][:1]) // max(self.size, 1), step)
        first = self._first()
        self._dtype, self.arithmetic = first.dtype, first.arithmetic
        self.additions, self.summands = first.additions, first.summands
        self._base, self._views, self._writable = None, [], False

    def _first(self) -> Bounded:
        """A piece that shows what all are like."""
        return self._piece(index_along(self.axis, slice(0, 1)), {})

    @lazy
    def _whole(self) -> Bounded:
        if not self._waiting:
            return self._piece((...,), {})
        whole = assembly.blank(self.shape, self)
        for index, piece in self.pieces():
            assembly.store(whole, index, piece)
        return whole

    value = lazy(lambda self: self._whole.value)
    error = lazy(lambda self: self._whole.error)
    result_error = lazy(lambda self: self._whole.result_error)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def is_in_pieces(self) -> bool:
        return not self._writable and self.size > LONGEST_WHOLE

    def pieces(self) -> Iterator[tuple[Index, Bounded]]:
        if not self.is_in_pieces:
            yield from super().pieces()
            return
        for cut in cuts(self.shape[self.axis], self.step):
            index = index_along(self.axis, cut)
            yield index, self._piece(index, {})

    def part(self, region: tuple[slice, ...]) -> Bounded:
        if not self.is_in_pieces:
            return _detached(self)[region]
        others = list(region)
        others[self.axis] = slice(None)
        return self._piece(index_along(self.axis, region[self.axis]), {})[tuple(others)]

    def elementwise(self, step: Callable[..., Bounded], *others: Any) -> Bounded:
        return self._put_off(step, (self, *others)) if self.is_in_pieces else step(self, *others)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or options or (lead := _lead(operands)) is None:
            return super().__array_ufunc__(ufunc, method, *operands, out=out, **options)
        return delivered(numbered(lead._put_off(ufunc, operands), operands), out and out[0], ())

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where and len(args) == 3 and (lead := _lead(args)) is not None:
            return numbered(lead._put_off(function, args), args)
        if function is np.take_along_axis and len(args) == 3 and (one := _taken_alone(*args)) is not None:
            return numbered(one, [args[0]])
        is_plain = 0 < len(args) <= 2 and kwargs.keys() <= {"axis", "keepdims"}
        if function in _REDUCTIONS and is_plain and args[0] is self and self.is_in_pieces:
            axis = args[1] if len(args) > 1 else kwargs.get("axis")
            axes = tuple(range(self.ndim)) if axis is None else normalize_axis_tuple(axis, self.ndim)
            if self.axis % self.ndim in axes or _REDUCTIONS[function] is not _index_of_extreme:
                with reuse.numbering(None):
                    reduced = _REDUCTIONS[function](function, self, axes)
                return numbered(reduced if kwargs.get("keepdims") else reduced.squeeze(axes), [self])
        return super().__array_function__(function, types, args, kwargs)

    def _put_off(self, function: Callable[..., Any], operands: Sequence[Any]) -> Bounded:
        parts = [self._as_piece(each) for each in operands]
        shape = np.broadcast_shapes(*(each.shape if isinstance(each, Bounded) else np.shape(each) for each in operands))
        waiting = self._waiting + 1
        result = Long(lambda index, taken: function(*(part(index, taken) for part in parts)), shape, self.axis, waiting)
        # A difference waits longer, since only its pieces remember their terms for `exp`.
        if waiting < _MOST_WAITING * (2 if function is np.subtract else 1):
            return result
        whole = result._whole
        return Long(lambda index, _: _part(whole, index), shape, self.axis)

    def _as_piece(self, operand: Any) -> Callable[..., Any]:
        """Of the operand as it is now, whatever is assigned to it later."""
        is_array = isinstance(operand, Bounded) or np.ndim(operand)
        operand = np.array(operand) if is_array and not isinstance(operand, Bounded) else operand
        cut = is_array and _spans(operand, self.axis, self.shape[self.axis])
        # With no step waiting, any axis can be cut.
        lines_up = isinstance(operand, Long) and (operand.axis == self.axis or not operand._waiting)
        if cut and lines_up and not operand._writable:
            return cast(Piece, operand._piece)
        if isinstance(operand, Bounded):
            operand = _detached(operand).copy() if operand._writable else _detached(operand)
        return lambda index, _: _part(operand, index) if cut else operand


def _lead(operands: Sequence[Any]) -> Long | None:
    """The one that sets the axis: that with the most steps waiting."""
    long = (each for each in operands if isinstance(each, Long) and each.is_in_pieces)
    return max(long, key=lambda each: each._waiting, default=None)


def _taken_alone(a: Any, places: Any, axis: int | None) -> Bounded | None:
    """`take_along_axis` of one known place in a row that waits. Only that place is evaluated."""
    if not (isinstance(a, Long) and a.is_in_pieces and a._waiting and axis in (a.axis, a.axis + a.ndim)):
        return None
    if not (isinstance(places, Bounded) and places.shape == (1,) * a.ndim and places.is_exact):
        return None
    place = range(a.shape[a.axis])[places.value.item()]
    return a._piece(index_along(a.axis, slice(place, place + 1)), {})


def _part(tensor: Any, index: Index) -> Any:
    """Not a view that the tensor would keep track of."""
    return _detached(tensor)[index] if isinstance(tensor, Bounded) else tensor[index]


def _detached(tensor: Bounded) -> Bounded:
    twin = Bounded(tensor.value, tensor.error, tensor.arithmetic, tensor.result_error)
    twin.additions, twin.summands = tensor.additions, tensor.summands
    return twin


def _sum(function: Any, a: Long, axes: Shape) -> Any:
    if not a.is_float:
        return _of_pieces(function, a, axes)
    totals = (totals_along(piece, axes, True) for _, piece in a.pieces())
    if a.axis % a.ndim in axes:
        return reduce(Totals.plus, totals).bounded(a.arithmetic)
    sums, terms, whole = zip(*totals, strict=True)
    return Totals(np.concatenate(sums, a.axis), terms[0], all(whole)).bounded(a.arithmetic)


def _of_pieces(function: Any, a: Long, axes: Shape) -> Any:
    parts = [function(piece, axes, keepdims=True) for _, piece in a.pieces()]
    return function(np.concatenate(parts, a.axis), axes, keepdims=True)


def _index_of_extreme(function: Any, a: Long, axes: Shape) -> Any:
    if len(axes) > 1 and math.prod(a.shape[each] for each in axes) != a.shape[a.axis]:
        return apply(function.__name__, function, a, None, keepdims=True)
    places, extremes = [], []
    for index, piece in a.pieces():
        if piece.error is not None:  # then any rival in another piece counts
            return apply(function.__name__, function, a, a.axis, keepdims=True)
        place = function(piece.value, a.axis, keepdims=True)
        places.append(place + index[1].start)
        extremes.append(np.take_along_axis(piece.value, place, a.axis))
    best = function(np.concatenate(extremes, a.axis), a.axis, keepdims=True)
    return Bounded(np.take_along_axis(np.concatenate(places, a.axis), best, a.axis), None, a.arithmetic)


_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: _sum,
    **dict.fromkeys([np.max, np.amax, np.min, np.amin, np.any, np.all], _of_pieces),
    **dict.fromkeys([np.argmax, np.argmin], _index_of_extreme),
}
