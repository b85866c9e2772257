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
    """One matrix product of floats, from its operands cut along the sum. It has the bound of the whole sum."""
    first = next(pairs := iter(pairs))
    arithmetic = first[0].arithmetic if isinstance(first[0], Bounded) else None
    pairs = itertools.chain([first], pairs)
    if arithmetic is None:
        return reduce(np.add, itertools.starmap(np.matmul, pairs))
    return numbered(reduce(ProductTotals.plus, itertools.starmap(product_totals, pairs)).bounded(arithmetic), ())


def long_product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`. In a large block, a long sum takes its operands one run of terms at a time."""
    if not isinstance(a, Long) or (terms := a.shape[-1]) <= _WHOLE_TILES * TILE_TERMS:
        return a @ b
    runs = cuts(terms, max(step_for((a.size + b.size) // terms), TILE_TERMS))
    pairs = ((a[..., cut], b[..., cut, :]) for cut in runs)
    return joined_product(pairs) if a.is_float else reduce(np.add, itertools.starmap(np.matmul, pairs))


def tiled_product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for two matrices of floats, as an output that is `put_off`."""
    if not isinstance(a, Long) or not len(b):
        return a @ b

    def some_rows(rows: slice) -> Tensor:
        def tile(columns: slice) -> list[Tensor]:
            return [joined_product((a[rows, terms], b[terms, columns]) for terms in cuts(len(b), TILE_TERMS))]

        return _stitched(tile, slice(0, b.shape[1]), 1, TILE_COLUMNS)[0]

    return put_off(some_rows, len(a), axis=0, step=TILE_ROWS, source=a)


def _shape(piece: Tensor, axis: int, length: int) -> tuple[int, ...]:
    return (*piece.shape[:axis], length, *piece.shape[axis + 1 :])


def _blank(piece: Tensor, axis: int, length: int) -> Tensor:
    shape = _shape(piece, axis, length)
    return assembly.blank(shape, piece) if isinstance(piece, Bounded) else np.empty(shape, piece.dtype)
