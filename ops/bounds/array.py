"""The bounded array."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ops.bounds import reuse
from ops.bounds.arithmetic import Arithmetic
from ops.bounds.array_methods import ArrayMethods, Move
from ops.bounds.conversion import constant_error, conversion_error, loads_exactly, may_overflow, stores_exactly
from ops.bounds.rules import UnboundedCallError, apply
from ops.dtypes import Array, DType, Format, as_operand, format_of, is_float, widened

_UINT64 = np.dtype(np.uint64)


class Choices(NamedTuple):
    """What holds for places along a row even where roundings may change them."""

    limit: int
    """Each is from 0 to one less than this."""
    distinct: bool


def first_bounded(*operands: Any) -> "Bounded":
    return next(each for each in operands if isinstance(each, Bounded))


def exact(tensor: Any, use: str = "an index") -> Any:
    """The plain array behind integers or a mask that no rounding can change."""
    if not isinstance(tensor, Bounded):
        return tensor
    if tensor.is_float or not tensor.is_exact:
        raise UnboundedCallError(f"no error bound is known for {use} that depends on a rounding; use np.where")
    return tensor.value


class Bounded(ArrayMethods):
    """True values, and how far from each an honest kernel's may be.

    `error` is None where all are exact, and infinite where nothing can be said. Beside a NaN or an infinity it is 0 if
    the kernel must have one too.

    `result_error` is a tighter bound that holds only if no arithmetic follows. An exact sum stays exact only then,
    since a kernel may move a later scale factor inside it. A value past the kernel's range is a known infinity as a
    result, but spoils whatever is computed from it.

    Arrays are shared freely until the first assignment. Then the assigned tensor takes copies of its own, and its
    views are made again from those.
    """

    # These follow the elements through moves.
    additions = 0
    """How many there are in the longest chain of plain arithmetic behind it."""
    summands = 0
    """How many terms it has, if it is a sum that has at most been scaled since."""
    call: int | None = None
    """The number of the call that made it, while `reuse` counts them."""
    choices: "Choices | None" = None

    def __init__(
        self, value: Any, error: Array | None, arithmetic: Arithmetic, result_error: Array | None = None
    ) -> None:
        self.value: Array = np.asarray(value)
        self.error = error if error is None else self._spread_over(error)
        self.result_error = result_error if result_error is None else self._spread_over(result_error)
        self.arithmetic = arithmetic
        self._base: Bounded | None = None
        self._views: list[tuple[weakref.ref[Bounded], Move]] = []
        self._writable = False

    def _spread_over(self, error: Array) -> Array:
        error = np.asarray(error)
        return error if error.shape == self.value.shape else np.broadcast_to(error, self.value.shape)

    @classmethod
    def of_input(cls, tensor: Array, arithmetic: Arithmetic) -> "Bounded":
        """An input is exact, unless the kernel may narrow it on loading."""
        value = as_operand(tensor)
        if not is_float(tensor.dtype) or loads_exactly(tensor.dtype, arithmetic.accumulator):
            return cls(value, None, arithmetic)
        return cls(value, None, arithmetic).narrowed(arithmetic.accumulator).within_range()

    def lift(self, other: Any) -> "Bounded":
        """An operand beside this one. A constant may be rounded like any other number."""
        if isinstance(other, Bounded):
            return other
        constant = np.asarray(other)
        if constant.dtype.kind in "cOUS":
            raise UnboundedCallError(f"no error bound is known for an operand of dtype {constant.dtype}")
        if constant.dtype.kind == "b" or not (is_float(constant.dtype) or self.is_float):
            return _alike([self, Bounded(constant, None, self.arithmetic)])[1]
        if constant.ndim:
            lifted = Bounded(widened(constant), None, self.arithmetic).narrowed(self.arithmetic.step)
            return Bounded(lifted.value, None, self.arithmetic) if lifted.is_exact else lifted
        # In a simulation, the step that takes a scalar rounds it.
        error = None if self.arithmetic.simulation else constant_error(float(constant), self.arithmetic.step)
        return Bounded(float(constant), error, self.arithmetic)

    def narrowed(self, form: Format) -> "Bounded":
        """After a conversion that the kernel may make. An exact number that the format holds stays as it is."""
        if not (simulation := self.arithmetic.simulation):
            return Bounded(self.value, conversion_error(self.value, form, self.error), self.arithmetic)
        if not (moves := conversion_error(self.value, form) != 0).any():
            return self
        return Bounded(np.where(moves, simulation.rounded(self.value, form), self.value), None, self.arithmetic)

    def off_by(self, drift: Array | float) -> "Bounded":
        """With more error, for a way of computing it that the reference's own steps don't show."""
        if simulation := self.arithmetic.simulation:
            return Bounded(simulation.disturbed(self.value, drift), None, self.arithmetic)
        return Bounded(self.value, self.margin + drift, self.arithmetic)

    def unknown_where(self, mask: Array) -> "Bounded":
        """For elements at which honest kernels differ in kind, as they may beside a NaN."""
        if not mask.any():
            return self
        if self.arithmetic.simulation:
            return Bounded(np.where(mask, np.nan, self.value) if self.is_float else self.value, None, self.arithmetic)
        return Bounded(self.value, np.where(mask, np.inf, self.margin), self.arithmetic)

    def within_range(self, form: Format | None = None) -> "Bounded":
        """The same, but unusable in further steps wherever the kernel may have overflowed the format, or its sums'."""
        beyond = may_overflow(self.value, self.error, (form or self.arithmetic.accumulator).largest)
        if not beyond.any():
            return self
        return Bounded(self.value, np.where(beyond, np.inf, self.margin), self.arithmetic, self.final_error)

    def stored_error(self, dtype: DType, sources: Sequence[DType]) -> Array:
        """The bound once this is stored as an output, which rounds again if its dtype is narrower than the rest."""
        if is_float(dtype) and not stores_exactly(dtype, self.arithmetic.step, tuple(sources)):
            return conversion_error(self.value, format_of(dtype), self.final_error)
        return self.final_error

    @property
    def margin(self) -> Array:
        """`error` as an array, also where it is None."""
        return np.zeros(self.shape) if self.error is None else self.error

    @property
    def final_error(self) -> Array:
        return self.margin if self.result_error is None else self.result_error

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def is_exact(self) -> bool:
        return self.error is None or not self.error.any()

    def pieces(self) -> Iterator[tuple[tuple[Any, ...], "Bounded"]]:
        """Parts that are small enough to evaluate, each with its index."""
        yield (...,), self

    def part(self, region: tuple[slice, ...]) -> "Bounded":
        """Evaluated by itself, if the tensor has not been yet."""
        return self[region]

    def elementwise(self, step: Callable[..., "Bounded"], *others: Any) -> "Bounded":
        """`step(self, *others)`, for a step that reads bounds but may still be taken piece by piece."""
        return step(self, *others)

    def moved(self, move: Move) -> "Bounded":
        """Rearrange the elements; each keeps its bound. It is a view where NumPy's result is."""
        error = None if self.error is None else move(self.error)
        result_error = None if self.result_error is None else move(self.result_error)
        result = Bounded(move(self.value), error, self.arithmetic, result_error)
        result.additions, result.summands = self.additions, self.summands
        result.call, result.choices = self.call, self.choices
        if np.may_share_memory(result.value, self.value):
            result._base, result._writable = self, self._writable
            if not self._writable:
                self._views.append((weakref.ref(result), move))
        return result

    def astype(self, dtype: Any, copy: bool = True) -> "Bounded":
        converted: Bounded = apply("astype", None, self, dtype)
        return converted.copy() if self._writable else converted

    def fill(self, value: Any) -> None:
        self[...] = value

    def picked(self, pick: Callable[..., Array], *indices: Any) -> "Bounded":
        """`pick(array, *indices)`. Nothing is known of an element whose index a rounding may change."""
        chosen, others, doubtful = [], [], False
        for index in indices:
            if isinstance(index, Bounded) and index.dtype.kind in "iu" and not index.is_exact:
                chosen.append(index.value)
                others.append(index.value - (index.margin > 0))
                doubtful = True
            else:
                chosen.append(exact(index))
                others.append(chosen[-1])
        result = self.moved(lambda array: pick(array, *chosen))
        if not doubtful:
            return result
        places = np.arange(self.size).reshape(self.shape)
        known = pick(places, *chosen) == pick(places, *others)
        unsure = Bounded(result.value, np.where(known, result.margin, np.inf), self.arithmetic)
        unsure.choices = self.choices
        return unsure

    def __getitem__(self, index: Any) -> "Bounded":
        return self.picked(lambda array, *parts: array[parts], *_parts(index))

    def __setitem__(self, index: Any, source: Any) -> None:
        source = self.lift(source)
        if source.dtype.kind != self.dtype.kind:
            source = source.astype(self.dtype)
        if isinstance(index, Bounded) and index.dtype.kind == "b" and index.shape == self.shape and not source.ndim:
            index, source = ..., np.where(index, source, self)
        index = tuple(map(exact, _parts(index)))
        written = (source.value, source.margin, source.final_error)
        root = self
        while root._base is not None:
            root = root._base
        if not root._writable:
            value = root.value.copy("K")
            root._adopt(value, *(np.full_like(value, each, np.float64) for each in (root.margin, root.final_error)))
        if self.size and not np.may_share_memory(self.value, root.value):
            raise UnboundedCallError("no error bound is known for assigning through this view; assign to its base")
        for target, values in zip((self.value, self.margin, self.final_error), written, strict=True):
            target[index] = values
        self.additions = root.additions = max(root.additions, source.additions)
        self.summands = root.summands = max(root.summands, source.summands)

    def _adopt(self, value: Array, error: Array, result_error: Array) -> None:
        self.value, self.error, self.result_error, self._writable = value, error, result_error, True
        for reference, move in self._views:
            if (view := reference()) is not None:
                view._adopt(move(value), move(error), move(result_error))
        self._views = []

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__":
            return delivered(apply(f"{ufunc.__name__}.{method}", ufunc, *operands, **options), out and out[0], operands)
        dtype = options.pop("dtype", None)
        lifted = _alike([self.lift(each) if dtype is None else self.lift(each).astype(dtype) for each in operands])
        return delivered(apply(ufunc.__name__, ufunc, *lifted, **options), out and out[0], lifted)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        options = dict(kwargs)
        out = options.pop("out", None)
        name = function.__name__ if function.__module__ != "numpy.linalg" else f"linalg.{function.__name__}"
        return delivered(apply(name, function, *args, **options), out, [*args, *options.values()])

    def __index__(self) -> int:
        return int(exact(self, "a Python integer").item())

    def __bool__(self) -> bool:
        return bool(exact(self, "a branch"))


def _alike(operands: list[Bounded]) -> list[Bounded]:
    """Constants and narrower unsigned integers are int64 here, and NumPy would mix that with uint64 in float64."""
    if _UINT64 not in [each.dtype for each in operands]:
        return operands
    return [
        each.astype(np.uint64) if each.dtype.kind == "i" and each.value.min(initial=0) >= 0 else each
        for each in operands
    ]


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def delivered(result: Any, out: Any, operands: Sequence[Any]) -> Any:
    """Stored in `out` if there is one, and safe from later assignments to the operands."""
    result = numbered(result, operands)
    if out is not None:
        if not isinstance(out, Bounded):
            raise UnboundedCallError("storing in a plain array would drop the error bound; start from np.zeros_like")
        if not out.ndim and out._base is None:
            # NumPy's scalars never change: `total += x` leaves other names for the old total alone.
            return result
        if result.is_float and not out.is_float:
            raise TypeError(f"can't store a float result in an array of {out.dtype}")
        out[...] = result
        return out
    shared = any(isinstance(each, Bounded) and each._writable for each in operands)
    return result.copy() if shared and isinstance(result, Bounded) and result._base is None else result


def numbered(result: Any, operands: Sequence[Any]) -> Any:
    """As a call on these operands, while `reuse` counts them."""
    if not (calls := reuse.current.get()) or not isinstance(result, Bounded):
        return result
    if result.call is not None or not result.is_float:  # it was only moved
        return result
    calls.used.update(each.call for each in operands if isinstance(each, Bounded) and each.call is not None)
    if form := calls.stored_as.get(calls.count):
        result = result.elementwise(partial(_stored_as, form))
    result.call = calls.count
    calls.count += 1
    return result


def _stored_as(form: Format, result: Bounded) -> Bounded:
    stored = result.narrowed(form)
    # As an output it is rounded once more, which is this same rounding.
    return Bounded(stored.value, stored.error, stored.arithmetic, None if stored.error is None else result.final_error)
