"""Steps that only rearrange or make elements. Each element keeps its bound."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ops.bounds.array import Bounded, exact, first_bounded
from ops.bounds.rules import UnboundedCallError, rule


@rule("reshape", "ravel", "transpose", "permute_dims", "matrix_transpose", "swapaxes", "moveaxis", "expand_dims")
@rule("squeeze", "broadcast_to", "flip", "fliplr", "flipud", "roll", "rot90", "tile", "diag", "diagonal", "tril")
@rule("triu", "sliding_window_view", "copy")
def _move(function: Any, a: Bounded, /, *args: Any, **options: Any) -> Bounded:
    return a.moved(lambda array: function(array, *args, **options))


@rule("atleast_1d", "atleast_2d")
def _with_rank(function: Any, a: Bounded, /) -> Bounded:
    return a.moved(function)


@rule("repeat")
def _repeat(_: object, a: Bounded, repeats: Any, axis: int | None = None) -> Bounded:
    return a.moved(lambda array: np.repeat(array, exact(repeats, "a count"), axis))


@rule("take", "take_along_axis")
def _take(function: Any, a: Any, indices: Any, *args: Any, **options: Any) -> Bounded:
    source = first_bounded(a, indices).lift(a)
    return source.picked(lambda array, chosen: function(array, chosen, *args, **options), indices)


@rule("put_along_axis")
def _put(_: object, arr: Bounded, indices: Any, values: Any, axis: int) -> None:
    index = list(np.indices(arr.shape, sparse=True))
    index[axis] = indices
    arr[tuple(index)] = values


@rule("split", "array_split", "hsplit", "vsplit", "unstack")
def _split(function: Any, a: Bounded, /, *args: Any, **options: Any) -> list[Bounded]:
    def piece(at: int) -> Bounded:
        return a.moved(lambda array: function(array, *args, **options)[at])

    return [piece(at) for at in range(len(function(np.broadcast_to(0, a.shape), *args, **options)))]


def _joined(join: Callable[[list[Any]], Any], parts: Sequence[Any]) -> Bounded:
    anchor = first_bounded(*parts)
    lifted = [anchor.lift(each) for each in parts]
    value = join([each.value for each in lifted])
    if all(each.error is None for each in lifted):
        return Bounded(value, None, anchor.arithmetic)
    error, result_error = join([each.margin for each in lifted]), join([each.final_error for each in lifted])
    return Bounded(value, error, anchor.arithmetic, result_error)


@rule("concatenate", "stack")
def _join(function: Any, arrays: Sequence[Any], axis: int | None = 0) -> Bounded:
    return _joined(lambda parts: function(parts, axis), list(arrays))


@rule("hstack", "vstack", "dstack", "column_stack")
def _stack(function: Any, arrays: Sequence[Any]) -> Bounded:
    return _joined(function, list(arrays))


@rule("pad")
def _pad(_: object, array: Bounded, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Bounded:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return array.moved(lambda cells: np.pad(cells, pad_width, mode))
    if mode != "constant":
        raise UnboundedCallError(f"no error bound is known for pad with mode={mode!r}")
    return _joined(lambda parts: np.pad(parts[0], pad_width, constant_values=parts[1]), [array, constant_values])


@rule("full_like")
def _full(_: object, a: Bounded, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Bounded:
    fill = a.lift(fill_value).astype(a.dtype if dtype is None else dtype)
    return fill.moved(lambda array: np.full(a.shape if shape is None else shape, array))


@rule("zeros_like", "empty_like", "ones_like")
def _blank(function: Any, a: Bounded, dtype: Any = None, *, shape: Any = None) -> Bounded:
    return _full(function, a, int(function is np.ones_like), dtype, shape=shape)


@rule("shape", "ndim", "size")
def _measure(function: Any, a: Bounded, *args: Any, **options: Any) -> Any:
    return function(a.value, *args, **options)
