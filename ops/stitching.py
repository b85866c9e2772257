"""Evaluating part of a reference piece by piece, where the layout can't cut it and its temporaries would be large."""

from collections.abc import Callable, Sequence

import numpy as np

from ops.bounds import Bounded
from ops.dtypes import Tensor

PIECE_ELEMENTS = 1 << 16


def stitched(
    evaluate: Callable[[slice], Sequence[Tensor]], length: int, *, axis: int, each: int, least: int = 0
) -> Sequence[Tensor]:
    """`evaluate(slice(0, length))`, for results whose places along `axis` don't depend on each other.

    A place takes temporaries of `each` elements. Pieces take `least` where that is more than usual: the size of an
    operand that every piece has to read.
    """
    step = max(max(PIECE_ELEMENTS, least) // max(each, 1), 1)
    if step >= length:
        return evaluate(slice(0, length))
    wholes: list[Tensor] = []
    for start in range(0, length, step):
        cut = slice(start, min(start + step, length))
        pieces = evaluate(cut)
        wholes = wholes or [_blank(piece, axis, length) for piece in pieces]
        for whole, piece in zip(wholes, pieces, strict=True):
            _store(whole, (slice(None),) * axis + (cut,), piece)
    return wholes


def _blank(piece: Tensor, axis: int, length: int) -> Tensor:
    value = np.empty((*piece.shape[:axis], length, *piece.shape[axis + 1 :]), piece.dtype)
    return Bounded(value, np.empty(value.shape), piece.arithmetic) if isinstance(piece, Bounded) else value


def _store(whole: Tensor, place: tuple[slice, ...], piece: Tensor) -> None:
    """Assigning to a bounded array would copy it first, and keep two bounds where one will mostly do."""
    if not isinstance(whole, Bounded):
        whole[place] = piece
        return
    whole.value[place], whole.margin[place] = piece.value, piece.margin
    if whole.result_error is None and piece.result_error is not None:
        whole.result_error = whole.margin.copy()
    if whole.result_error is not None:
        whole.result_error[place] = piece.final_error
