"""Sums and searches that lose terms, or take too many."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from app.worker.diagnosis.honest import Problem
from app.worker.diagnosis.slips.changes import (
    Place,
    Slip,
    scaled_at,
    uncut_axes,
    with_input,
    with_inputs,
)
from app.worker.regions import TILES, counted
from ops.bounds import Step
from ops.dtypes import Array
from ops.layout import Along


class _Loop(NamedTuple):
    length: int
    places: list[Place]
    output_axis: int | None


def _loops(problem: Problem) -> Iterator[_Loop]:
    """Axes of one length are taken for one loop, unless an input has two of them."""
    case, groups = problem.case, dict[tuple[int, int | None], list[Place]]()
    places = uncut_axes(problem)
    lengths = Counter((name, case.shapes[name][axis]) for name, axis in places)
    outputs = case.layout[problem.output]
    for name, axis in places:
        length = case.shapes[name][axis]
        shared = any(count > 1 for (_, each), count in lengths.items() if each == length)
        groups.setdefault((length, axis if shared else None), []).append((name, axis))
    for (length, only), group in groups.items():
        kept = [at for at, dim in enumerate(outputs) if dim in (length, Along(length)) and only in (None, at)]
        # Under sliding windows, a shorter input would move the padding too.
        slides = any(isinstance(each, tuple) for each in case.attrs.values())
        if not slides and (not kept or outputs[kept[0]] == Along(length)):
            yield _Loop(length, group, kept[0] if kept else None)


def _ends(length: int, noun: str) -> Iterator[tuple[str, slice]]:
    """What a loop is likely to miss: one end, what a tile size leaves over, or a whole tile."""
    yield f"last {noun}", slice(length - 1, length)
    yield f"first {noun}", slice(0, 1)
    for tail in sorted({length % tile or tile for tile in (2, *TILES) if tile < length} - {1}):
        yield f"last {counted(tail, noun)}", slice(length - tail, length)
    if length % 2 and length > 1:  # lost between two halves
        yield f"middle {noun}", slice(length // 2, length // 2 + 1)


def lost_terms(problem: Problem) -> Iterator[Slip]:
    sums = Step.SUM in problem.case.steps
    places = uncut_axes(problem) if sums else []
    # Zeroing an input of an exponential or a mean is not the same as leaving it out, so both are tried.
    for length, loop, output_axis in _loops(problem):
        along = f"of {length:,} (along axis {loop[0][1]} of {loop[0][0]})"
        for which, cut in _ends(length, "term" if sums else "element"):
            change = partial(with_inputs, {name: partial(np.delete, obj=cut, axis=axis) for name, axis in loop})
            omits = None if output_axis is None else (output_axis, cut)
            yield Slip(f"the {'sum' if sums else 'search'} lacks its {which} {along}", change, omits=omits)
    for turn, (name, axis) in itertools.product((slice(0, 2), slice(2, None)), places):
        length = problem.inputs[name].shape[axis]
        for which, cut in list(_ends(length, "term"))[turn]:
            text = f"the sum lacks its {which} of {length:,} (along axis {axis} of {name})"
            yield Slip(text, zeroed := with_input(name, partial(scaled_at, {axis: cut}, 0)))
            # An element that a row's sum has lost may still reach its own place in the output, as in rms_norm.
            if problem.case.layout[name] == problem.case.layout[problem.output]:
                yield Slip(text, zeroed, omits=(axis, cut))
    for name in dict.fromkeys(name for name, _ in places):
        axes = [axis for each, axis in places if each == name]
        for corner in (axes, *itertools.combinations(axes, len(axes) - 1)):
            if len(corner) > 1:
                text = f"the sum lacks its last term (over axes {', '.join(map(str, sorted(corner)))} of {name})"
                yield Slip(text, with_input(name, partial(scaled_at, dict.fromkeys(corner, slice(-1, None)), 0)))


def extra_terms(problem: Problem) -> Iterator[Slip]:
    if Step.SUM not in problem.case.steps:
        return
    for length, loop, _ in (each for each in _loops(problem) if each.output_axis is None):
        along = f"(along axis {loop[0][1]} of {loop[0][0]})"
        for which, at in (("first", 0), ("last", -1)):
            again = {name: partial(_repeated, axis, at) for name, axis in loop}
            yield Slip(f"the sum counts its {which} term twice {along}", partial(with_inputs, again))
        for extra in sorted({1, *(-length % tile for tile in TILES if tile < 8 * length)} - {0}):
            padded = {name: partial(_padded, axis, extra) for name, axis in loop}
            text = f"as if the {length:,} terms {along} were padded with zeros to {length + extra:,}"
            yield Slip(f"{text}, and the padding not masked", partial(with_inputs, padded))


def _repeated(axis: int, at: int, tensor: Array) -> Array:
    return np.concatenate([tensor, tensor.take([at], axis)], axis)


def _padded(axis: int, extra: int, tensor: Array) -> Array:
    return np.pad(tensor, [(0, extra * (each == axis)) for each in range(tensor.ndim)])
