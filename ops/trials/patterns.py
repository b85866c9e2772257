"""What is planted in rows of typical values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.dtypes import Array, as_operand, format_of
from ops.trials.values import Domain

Place = Callable[[int], Any]
"""An index into a row, from the row's length."""

_PEAK = 16.0  # above every typical value
_PIECE = 1 << 16
_WINNERS = 96


@dataclass
class Canvas:
    """A matrix of rows, which a pattern changes in place."""

    rows: Array
    domain: Domain
    admitted: bool = False
    """It is the tensor itself. Otherwise it is a copy in the domain's `exact_type`, not yet admitted."""

    def put(self, place: Place, value: float | Array) -> None:
        values = np.array(value, self.domain.exact_type, ndmin=1)
        self.rows[:, place(self.rows.shape[1])] = self.domain.admit(values) if self.admitted else values

    def rewrite(self, change: Callable[[Array, int], Array]) -> None:
        """`change` gets some columns, and the place of the first."""
        if not self.admitted:
            self.rows[...] = change(self.rows, 0)
            return
        for start in range(0, self.rows.shape[1], _PIECE):
            part = self.rows[:, start : start + _PIECE]
            part[...] = self.domain.admit(change(as_operand(part).astype(np.float64, copy=False), start))


Pattern = Callable[[Canvas], None]


def plain(canvas: Canvas) -> None:
    """Leaves the typical values as they are."""


def _affine(scale: float, offset: float = 0.0) -> Pattern:
    return lambda canvas: canvas.rewrite(lambda values, _: values * scale + offset)


def _small(canvas: Canvas) -> None:
    """In a float8 these are its subnormals."""
    domain = canvas.domain
    is_float8 = domain.is_float and domain.dtype.itemsize == 1
    _affine(format_of(domain.dtype).smallest_normal / 2 if is_float8 else 1e-3)(canvas)


def _put(*placed: tuple[Place, float]) -> Pattern:
    def pattern(canvas: Canvas) -> None:
        for place, value in placed:
            canvas.put(place, value)

    return pattern


def _first(length: int) -> int:
    return 0


def _middle(length: int) -> int:
    return length * 3 // 7


def _last(length: int) -> int:
    return length - 1


def _everywhere(length: int) -> slice:
    return slice(None)


def _across_lanes(length: int) -> slice:
    """Two neighbours, of which the earlier lies in a vector's last lane and the later in its first."""
    boundary = min(64, 1 << max((length - 1).bit_length() - 1, 0))
    return slice(boundary - 1, boundary + 1)


def _one_sign(sign: int) -> Pattern:
    return lambda canvas: canvas.rewrite(lambda values, _: sign * (np.abs(values) + 1))


def _equal(canvas: Canvas) -> None:
    canvas.rows[...] = canvas.rows[:, :1].copy()


def _ramp(first: float, stop: float) -> Pattern:
    def pattern(canvas: Canvas) -> None:
        step = (stop - first) / canvas.rows.shape[1]
        canvas.rewrite(lambda values, start: first + np.arange(start, start + values.shape[1]) * step)

    return pattern


def _far(sign: int) -> Pattern:
    """Large values of one sign, with the greatest well clear of the rest."""

    def pattern(canvas: Canvas) -> None:
        large = sign * canvas.domain.large
        canvas.rewrite(lambda values, _: large * (0.5 + np.minimum(np.abs(values), 4) / 16))
        canvas.put(_middle, large * (0.5 + sign * 0.375))

    return pattern


def _near_tie(lower: Place, higher: Place) -> Pattern:
    return lambda canvas: _put((lower, _PEAK), (higher, canvas.domain.above(_PEAK)))(canvas)


def _strided_winners(canvas: Canvas) -> None:
    """The k largest elements lie as far apart as a power of two can put them, whatever k is. So do the k smallest.

    They then share a lane, for any power of two of lanes, and a selection that keeps only a few of each lane is wrong.
    """
    length, domain = canvas.rows.shape[1], canvas.domain
    width, ranks = (length - 1).bit_length(), np.arange(2 * _WINNERS)
    mirrored = sum(((ranks >> bit & 1) << (width - 1 - bit) for bit in range(width)), 0 * ranks)[: 1 << width]
    places = mirrored[mirrored < length][: min(_WINNERS, -(-length // 2))]
    # The steps are ones that bfloat16 and int8 can tell apart.
    floor, step = (4, 1 / 32) if domain.is_float else (16, 1)
    sizes = floor + step * np.arange(places.size, 0, -1)
    canvas.rewrite(lambda values, _: np.clip(values, 1 - floor, floor - 1))
    if domain.limits[0] < 0:
        canvas.put(lambda _: np.minimum(places + 1, length - 1), -sizes)
    canvas.put(lambda _: places, sizes)


def _limit(end: int) -> Pattern:
    return lambda canvas: canvas.put(_everywhere, canvas.domain.limits[end])


def _top_pair(lower: Place, higher: Place) -> Pattern:
    """Integers so large that a float can't tell them apart. The higher is put first."""
    return lambda canvas: _put(*zip((higher, lower), canvas.domain.neighbours[::-1], strict=True))(canvas)


def _neighbour(which: int) -> Pattern:
    return lambda canvas: canvas.put(_everywhere, canvas.domain.neighbours[which])


def _all(value: float) -> Pattern:
    return _put((_everywhere, value))


def _nan(pattern: int) -> float:
    return float(np.uint64(pattern).view(np.float64))


# x86 makes the first of these, and NVIDIA's GPUs the second.
_NEGATIVE_NAN, _FULL_NAN, _NEGATIVE_FULL_NAN = _nan(0xFFF8 << 48), _nan((1 << 63) - 1), _nan((1 << 64) - 1)

SCALES = (
    _small,
    _affine(1, 1000),
    _affine(150),
    _affine(1, -200),
    _put((_last, 40)),
    _put((_first, 40)),
    _far(-1),
    _far(1),
    _equal,
    _ramp(1, 9),
    _ramp(-1, -9),
    _one_sign(1),
    _affine(1, 30),
    _affine(10),
    # Masked with a finite value, as attention scores are. Few terms are left, so the sum's bound hides nothing.
    _put((lambda length: slice(8, None), -10_000)),
)

FINITE_ROW_EDGES = (
    _put((_first, _PEAK), (_last, _PEAK)),
    _put((_across_lanes, _PEAK)),
    _near_tie(_first, _last),
    _near_tie(_last, _middle),
    _put((_everywhere, 0.0), (lambda length: slice(0, None, 2), -0.0)),
    _strided_winners,
)
INTEGER_ROW_EDGES = (_top_pair(_first, _last), _top_pair(_last, _everywhere), _limit(0), _limit(1))

SPECIAL_ROW_EDGES = (
    _put((lambda length: slice(0, length // 2), -np.inf)),
    _put((_first, np.nan)),
    _put((_last, _NEGATIVE_NAN)),
    _put((_middle, _FULL_NAN)),
    _put((_across_lanes, np.nan)),
    _put((lambda length: length // 4, _NEGATIVE_FULL_NAN)),
    _put((_middle, np.inf)),
    _put((lambda length: slice(0, length - 1), -np.inf)),
    _put((lambda length: slice(length // 2 + 1, None), -np.inf)),
    _all(-np.inf),
    _put((_first, np.inf), (_last, -np.inf)),
)

FINITE_EDGES = (_all(0.0), _all(-0.0), _all(1), _all(-1), _limit(0), _limit(1))
ROUNDING_TIES = (_all(0.5), _all(-2.5))
NEIGHBOURS = (_neighbour(0), _neighbour(1))
SPECIAL_EDGES = (_all(_FULL_NAN), _all(-np.inf), _all(np.inf))
OTHER_NANS = (_all(np.nan), _all(_NEGATIVE_NAN), _all(_NEGATIVE_FULL_NAN))
SIGNALLING_NANS = (_all(_nan(0x7FF << 52 | 1)), _all(_nan(0xFFF << 52 | 1)))
