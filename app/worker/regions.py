"""Where the marked elements of a tensor lie."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kverify.results import ErrorMap
from ops.dtypes import Array

TILES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)

_BY_CHANCE = 1e-4
_WIDEST = 0.8
_MAP_CELLS = 32
_CHUNK = 1 << 18  # the most marks whose indices are listed at once
_LARGEST_SQUARE = 1 << 22


class Place(NamedTuple):
    """A description that covers every marked element, and how many elements it covers in all."""

    size: float
    text: str
    draws: int | None = None
    """How many marks fell there independently, if not all: the marks in one row often have one cause."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def share_of(marks: Array) -> str:
    count = int(np.count_nonzero(marks))
    if count == marks.size:
        return {1: "the only element", 2: "both elements"}.get(count, f"all {count:,} elements")
    return f"{count:,} of {marks.size:,} elements"


def locate(marks: Array) -> str | None:
    """The narrowest description that is no coincidence, if there is one."""
    count = int(np.count_nonzero(marks))
    if count in (0, marks.size):
        return None
    places = [*_along_axes(marks), *_diagonal(marks), *_in_memory_order(marks), *_borders(marks)]
    shares = [(each, each.size / marks.size) for each in places]
    telling = [
        each
        for each, share in shares
        if each.size == count or (share <= _WIDEST and share ** (each.draws or count) < _BY_CHANCE)
    ]
    return min(telling, key=lambda each: each.size).text if telling else None


def remainder(size: int, tail: int) -> str:
    """A hint, if the tail is what a usual tile size leaves over."""
    tile = next(
        (each for each in sorted(TILES, key=lambda each: each < 8) if each < size and size % each == tail), None
    )
    return f" ({size:,} = {size // tile:,} x {tile} + {tail}; is the remainder handled?)" if tile else ""


def _axis_names(axis: int, rank: int) -> tuple[str, str]:
    """What one position along an axis is called, and what follows its number."""
    return (("row", "column")[axis], "") if rank == 2 else ("position", f" along axis {axis}")


def _projected(marks: Array, *axes: int) -> Array:
    others = tuple(axis for axis in range(marks.ndim) if axis not in axes)
    return np.asarray(marks.any(others)) if others else marks


def _along_axes(marks: Array) -> Iterator[Place]:
    for axis, size in enumerate(marks.shape if marks.ndim > 1 else ()):
        line = _projected(marks, axis)
        if not line.all():
            lines = int(np.count_nonzero(line))
            for covered, text, _ in _describe(line, *_axis_names(axis, marks.ndim)):
                yield Place(covered * (marks.size // size), text, lines if 2 * lines < covered else None)


def _in_memory_order(marks: Array) -> Iterator[Place]:
    rows = int(np.count_nonzero(marks.any(-1))) if marks.ndim > 1 else 0
    for place in _describe(marks.reshape(-1), "element", ""):
        yield place._replace(draws=rows) if rows and place.size > 4 * rows * marks.shape[-1] else place


def _describe(line: Array, noun: str, suffix: str) -> Iterator[Place]:
    size, count, first = line.size, np.count_nonzero(line), int(line.argmax())
    chunks = [(start, line[start : start + _CHUNK]) for start in range(first, size, _CHUNK)]
    last = next(start + int(np.flatnonzero(chunk)[-1]) for start, chunk in reversed(chunks) if chunk.any())
    yield from _describe_span(first, last, size, noun, suffix)
    if count == 2 and (first, last) == (0, size - 1):
        yield Place(2, f"the first and the last {noun}{suffix}")
    step = 0
    for start, chunk in chunks:
        if (step := int(np.gcd.reduce(np.flatnonzero(chunk) + (start - first), initial=step))) == 1:
            break
    if count > 2 and step > 1:
        covered = range(first % step, size, step)
        yield Place(len(covered), f"{noun}s {', '.join(map(str, covered[:3]))} and so on{suffix} (one in every {step})")


def _describe_span(first: int, last: int, size: int, noun: str, suffix: str) -> Iterator[Place]:
    def several(count: int) -> str:
        return noun if count == 1 else counted(count, noun)

    if first:
        yield Place(size - first, f"the last {several(size - first)}{suffix}{remainder(size, size - first)}")
    if last < size - 1:
        yield Place(last + 1, f"the first {several(last + 1)}{suffix}")
    if first == last:
        yield Place(1, f"{noun} {first:,}{suffix}")
    elif first and last < size - 1:
        # Its ends were fitted to the marks, so it wins only where it is clearly narrower.
        yield Place((last - first + 1) * 1.5, f"{noun}s {first:,} to {last:,}{suffix}")


def _borders(marks: Array) -> Iterator[Place]:
    for first, second in itertools.pairwise(range(marks.ndim)):
        plane = _projected(marks, first, second)
        for width in range(1, min(4, (min(plane.shape) + 1) // 2)):
            inside = plane[width:-width, width:-width]
            if not inside.any():
                axes = "" if marks.ndim == 2 else f" of axes {first} and {second}"
                yield Place((plane.size - inside.size) * (marks.size // plane.size), f"the border{axes}, {width} wide")
                break


def _diagonal(marks: Array) -> Iterator[Place]:
    if marks.ndim != 2 or marks.size > _LARGEST_SQUARE:
        return
    rows, columns = np.ogrid[: marks.shape[0], : marks.shape[1]]
    for region, text in (
        (rows == columns, "the diagonal"),
        (columns > rows, "the part above the diagonal"),
        (columns < rows, "the part below the diagonal"),
    ):
        if not (marks & ~region).any():
            yield Place(int(region.sum()), text)


def error_map(marks: Array) -> ErrorMap:
    columns = marks.shape[-1] if marks.ndim else 1
    matrix = marks.reshape(-1, columns)
    row_edges, column_edges = (
        sorted({size * at // _MAP_CELLS for at in range(_MAP_CELLS + 1)}) for size in matrix.shape
    )
    cells = [
        [
            # Rounded up, so that one wrong element in a large cell still shows.
            math.ceil(1000 * np.count_nonzero(cell := matrix[top:bottom, left:right]) / cell.size) / 1000
            for left, right in itertools.pairwise(column_edges)
        ]
        for top, bottom in itertools.pairwise(row_edges)
    ]
    return ErrorMap(rows=matrix.shape[0], columns=columns, cells=cells)
