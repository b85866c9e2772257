"""Evaluating part of a reference piece by piece, where the layout can't cut it and its temporaries would be large."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from ops.blocks import cuts
from ops.bounds import Bounded, assembly, long_rows
from ops.bounds.array import numbered
from ops.bounds.direct import known
from ops.bounds.long_rows import Long
from ops.bounds.products import ProductTotals, product_totals
from ops.dtypes import Tensor

PIECE_ELEMENTS = 1 << 16
# Smaller tiles of a matrix product spend more time on their operands than on multiplying.
TILE_ROWS, TILE_COLUMNS, TILE_TERMS = 256, 1024, 1024
_WHOLE_TILES = 8


def step_for(each: int, least: int = 0) -> int:
    """The places in a piece, if a place takes temporaries of `each` elements.

    Pieces take `least` where that is more than usual: the size of an operand that every piece has to read.
    """
    return max(max(PIECE_ELEMENTS, least) // max(each, 1), 1)


def stitched(
    evaluate: Callable[[slice], Sequence[Tensor]], length: int, *, axis: int, each: int, least: int = 0
) -> Sequence[Tensor]:
    """`evaluate(slice(0, length))`, for results whose places along `axis` don't depend on each other."""
    return _stitched(evaluate, slice(0, length), axis, step_for(each, least))


def _stitched(evaluate: Callable[[slice], Sequence[Tensor]], span: slice, axis: int, step: int) -> Sequence[Tensor]:
    if step >= (length := span.stop - span.start):
        return evaluate(span)
    wholes: list[Tensor] = []
    for cut in cuts(length, step):
        pieces = evaluate(slice(span.start + cut.start, span.start + cut.stop))
        wholes = wholes or [_blank(piece, axis, length) for piece in pieces]
        for whole, piece in zip(wholes, pieces, strict=True):
            store: Callable[..., None] = assembly.store if isinstance(whole, Bounded) else operator.setitem
            store(whole, (slice(None),) * axis + (cut,), piece)
    return wholes


def put_off(evaluate: Callable[[slice], Tensor], length: int, *, axis: int, step: int, source: Tensor) -> Tensor:
    """As `stitched`, for an output that comes straight from inputs, of which `source` is one.

    In a large block each piece is evaluated only when it is judged, so the whole never exists.
    """
    return each_put_off(lambda cut: [evaluate(cut)], length, axis=axis, step=step, source=source)[0]


def each_put_off(
    evaluate: Callable[[slice], Sequence[Tensor]], length: int, *, axis: int, step: int, source: Tensor
) -> tuple[Tensor, ...]:
    """As `put_off`, for several outputs of one shape."""

    def over(span: slice) -> Sequence[Tensor]:
        return _stitched(evaluate, span, axis, step)

    def later(at: int) -> Tensor:
        return numbered(Long(lambda index, _: over(index[1])[at], shape, axis - len(shape), waiting=1, step=step), ())

    if isinstance(source, Long) and length:
        firsts = over(slice(0, 1))
        if math.prod(shape := _shape(firsts[0], axis, length)) > long_rows.LONGEST_WHOLE:
            return tuple(map(later, range(len(firsts))))
    return tuple(over(slice(0, length)))


def places_along(rows: Tensor) -> Tensor:
    """`np.arange` of the last axis, which waits as a long row does."""

    def over(cut: slice) -> Tensor:
        return known(np.arange(cut.start, cut.stop), rows)

    return put_off(over, rows.shape[-1], axis=0, step=long_rows.PIECE, source=rows)


def joined_product(pairs: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """One matrix product, from its operands cut along the sum. It has the bound of the whole sum."""
    a, b = next(pairs := iter(pairs))
    pairs = itertools.chain([(a, b)], pairs)
    if not (isinstance(a, Bounded) and (a.is_float or b.is_float)):
        return reduce(np.add, itertools.starmap(np.matmul, pairs))
    return numbered(reduce(ProductTotals.plus, itertools.starmap(product_totals, pairs)).bounded(a.arithmetic), ())


def product_in_runs(factors: Callable[[slice], tuple[Tensor, Tensor]], length: int, *, source: Tensor) -> Tensor:
    """The matrix product of `factors(slice(0, length))`, whose places each give some terms of its sum.

    In a large block, of which `source` is an input, large operands are made one run of places at a time.
    """
    if isinstance(source, Long) and length:
        a, b = factors(slice(0, 1))
        if length * max(a.size, b.size) > _WHOLE_TILES * TILE_ROWS * TILE_TERMS:
            step = max(step_for(a.size + b.size, TILE_ROWS * TILE_TERMS), TILE_TERMS // a.shape[-1])
            return joined_product(map(factors, cuts(length, step)))
    return np.matmul(*factors(slice(0, length)))


def long_product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, in runs."""
    return product_in_runs(lambda terms: (a[..., terms], b[..., terms, :]), a.shape[-1], source=a)


def tiled_product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for two matrices, as an output that is `put_off`."""
    if not isinstance(a, Long):
        return a @ b

    def some_rows(rows: slice) -> Tensor:
        whole = slice(0, b.shape[1])
        return _stitched(lambda columns: [long_product(a[rows], b[:, columns])], whole, 1, TILE_COLUMNS)[0]

    return put_off(some_rows, len(a), axis=0, step=TILE_ROWS, source=a)


def _shape(piece: Tensor, axis: int, length: int) -> tuple[int, ...]:
    return (*piece.shape[:axis], length, *piece.shape[axis + 1 :])


def _blank(piece: Tensor, axis: int, length: int) -> Tensor:
    shape = _shape(piece, axis, length)
    return assembly.blank(shape, piece) if isinstance(piece, Bounded) else np.empty(shape, piece.dtype)
