"""Evaluating part of a reference piece by piece, where the layout can't cut it and its temporaries would be large."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from ops.bounds import Bounded, assembly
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
            store: Callable[..., None] = assembly.store if isinstance(whole, Bounded) else operator.setitem
            store(whole, (slice(None),) * axis + (cut,), piece)
    return wholes


def _blank(piece: Tensor, axis: int, length: int) -> Tensor:
    shape = (*piece.shape[:axis], length, *piece.shape[axis + 1 :])
    return assembly.blank(shape, piece) if isinstance(piece, Bounded) else np.empty(shape, piece.dtype)
