"""The bounded array, and how NumPy calls find their rules."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ops.bounds.arithmetic import Arithmetic, conversion_error
from ops.dtypes import Array, DType, Format, format_of, is_float, widened

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By name, so that SciPy's ufuncs have rules without being imported here.
_RULES: dict[str, Callable[..., Any]] = {}


class UnboundedCallError(TypeError):
    """A reference made a call for which no bound can be derived."""


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register the rule for these NumPy calls. A ufunc's rule gets the ufunc, then its operands as `Bounded`."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _rule_for(name: str) -> Callable[..., Any]:
    try:
        return _RULES[name]
    except KeyError:
        raise UnboundedCallError(f"no error bound is known for {name}") from None


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Bounded(NDArrayOperatorsMixin):
    """True values, and how far from each an honest kernel's may be.

    `error` is None where all are exact, and infinite where nothing can be said. Beside a NaN or an infinity it is 0 if
    the kernel must have one too.

    `result_error` is a tighter bound that holds only if no arithmetic follows. An exact sum stays exact only then,
    since a kernel may move a later scale factor inside it. A value past the kernel's range is a known infinity as a
    result, but spoils whatever is computed from it.
    """

    __slots__ = ("arithmetic", "error", "result_error", "value")

    def __init__(
        self, value: Any, error: Array | None, arithmetic: Arithmetic, result_error: Array | None = None
    ) -> None:
        self.value: Array = np.asarray(value)
        self.error = error if error is None else self._spread_over(error)
        self.result_error = result_error if result_error is None else self._spread_over(result_error)
        self.arithmetic = arithmetic

    def _spread_over(self, error: Array) -> Array:
        error = np.asarray(error)
        return error if error.shape == self.value.shape else np.broadcast_to(error, self.value.shape)

    @classmethod
    def of_input(cls, tensor: Array, arithmetic: Arithmetic) -> "Bounded":
        """An input is exact, unless the kernel may narrow it on loading."""
        value = widened(tensor)
        if not is_float(tensor.dtype) or _loads_exactly(tensor.dtype, arithmetic.accumulator):
            return cls(value, None, arithmetic)
        error = conversion_error(value, arithmetic.accumulator)
        return cls(value, error, arithmetic).within_range()

    def lift(self, other: Any) -> "Bounded":
        """An operand beside this one. A constant may be rounded like any other number."""
        if isinstance(other, Bounded):
            return other
        constant = np.asarray(other)
        if constant.dtype.kind == "b" or not (is_float(constant.dtype) or self.is_float):
            return Bounded(constant, None, self.arithmetic)
        if constant.ndim == 0:
            return Bounded(widened(constant), _constant_error(float(constant), self.arithmetic.step), self.arithmetic)
        error = conversion_error(constant.astype(np.float64), self.arithmetic.step)
        return Bounded(widened(constant), error if error.any() else None, self.arithmetic)

    def within_range(self) -> "Bounded":
        """The same, but unusable in further steps wherever the kernel may have overflowed."""
        beyond = np.isfinite(self.value) & (np.abs(self.value) + self.margin > self.arithmetic.accumulator.largest)
        if not beyond.any():
            return self
        return Bounded(self.value, np.where(beyond, np.inf, self.margin), self.arithmetic, self.final_error)

    def stored_error(self, dtype: DType, sources: Sequence[DType]) -> Array:
        """The bound once this is stored as an output, which rounds again if its dtype is narrower than the rest."""
        error = self.final_error
        if is_float(dtype) and not _stores_exactly(dtype, self.arithmetic.step, tuple(sources)):
            target = format_of(dtype)
            rounding = (np.abs(self.value) + error) * target.roundoff + target.underflow
            error = error + np.where(error == 0, conversion_error(self.value, target), rounding)
        return np.asarray(error)

    @property
    def margin(self) -> Array:
        """`error` as an array, also where it is None."""
        return np.zeros(self.shape) if self.error is None else self.error

    @property
    def final_error(self) -> Array:
        return self.margin if self.result_error is None else self.result_error

    @property
    def is_float(self) -> bool:
        return self.value.dtype.kind == "f"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.ndim

    @property
    def size(self) -> int:
        return self.value.size

    def moved(self, move: Callable[[Array], Array]) -> "Bounded":
        """Rearrange the elements; each keeps its bound."""
        error, result_error = (None if each is None else move(each) for each in (self.error, self.result_error))
        return Bounded(move(self.value), error, self.arithmetic, result_error)

    def __getitem__(self, index: Any) -> "Bounded":
        return self.moved(lambda array: array[index])

    def reshape(self, *shape: Any) -> "Bounded":
        return self.moved(lambda array: array.reshape(*shape))

    sum = _method(np.sum)
    mean = _method(np.mean)
    max = _method(np.max)
    min = _method(np.min)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            how = f".{method}" if method != "__call__" else f" with {', '.join(options)}="
            raise UnboundedCallError(f"no error bound is known for {ufunc.__name__}{how}")
        return _rule_for(ufunc.__name__)(ufunc, *map(self.lift, operands))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _rule_for(function.__name__)(function, *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise UnboundedCallError("converting to a plain array would drop the error bound")

    def __bool__(self) -> bool:
        raise UnboundedCallError("branching on a tensor's value would drop the error bound; use np.where")


@lru_cache(maxsize=256)
def _constant_error(constant: float, step: Format) -> Array | None:
    error = conversion_error(np.asarray(constant), step)
    return error if error else None


@lru_cache(maxsize=256)
def _loads_exactly(dtype: DType, accumulator: Format) -> bool:
    return accumulator.name == dtype.name or accumulator.holds(format_of(dtype))


@lru_cache(maxsize=256)
def _stores_exactly(dtype: DType, step: Format, sources: tuple[DType, ...]) -> bool:
    target = format_of(dtype)
    return target.holds(step) and all(target.holds(format_of(each)) for each in sources if is_float(each))
