"""Common mistakes, each as the reference again on other inputs, with other attrs or at other positions."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

import ops
from app.worker.diagnosis import factors
from app.worker.diagnosis.honest import Problem
from app.worker.regions import TILES, counted
from ops import SpecError
from ops.bounds import Step
from ops.case import OpCase
from ops.dtypes import Array, format_of, is_float
from ops.evaluation import InProcess
from ops.layout import Along, Free

Change = Callable[[Problem], Problem]
Place = tuple[str, int]
"""An input and one of its axes."""
Omitted = tuple[int, slice] | None
"""An axis of the output, and the part of it that a changed reference has no values for."""

_MOST_RELATIVES = 6
_ODD_CELL_FIRST = ((1, 0), (0, 0), (1, 1), (2, 1), (2, 2), (3, 2), (3, 3))


class Slip(NamedTuple):
    text: str
    change: Change
    rounds_to: str | None = None
    """Set if it is no mistake in the formula, but a narrower format."""
    omits: Omitted = None


class _Loop(NamedTuple):
    length: int
    places: list[Place]
    output_axis: int | None


class Family(NamedTuple):
    """Slips that differ in one number, which is fitted."""

    change: Callable[[float, Problem], Problem]
    text: Callable[[str], str]
    right: float
    starts: Sequence[float]
    named: Mapping[str, float]
    """Values that are worth recognising."""


def slips(problem: Problem) -> Iterator[Slip]:
    """The likeliest first, since there may be no time for all."""
    for source in (_lost_terms, _other_attrs, _off_by_one, _extra_terms, _other_inputs, _relatives, _narrowed):
        yield from source(problem)


def families(problem: Problem, reproduces: Callable[[Change], bool]) -> Iterator[Family]:
    """`reproduces` tells whether a change leaves the reference's result as it is."""
    case = problem.case
    for name, value in case.attrs.items():
        if value is None:  # a default that follows from a size, as attention's scale does
            usual = (1 / math.sqrt(size) for size in dict.fromkeys(case.shapes[case.inputs[0]][::-1]) if size)
            value = next((each for each in usual if reproduces(partial(_with_attr, name, each))), None)
        if isinstance(value, float) and math.isfinite(value):
            starts = [value * each for each in (1.01, 0, 0.01, 0.1, 10, 100)] if value else [0.01]
            yield Family(partial(_with_attr, name), partial(_attr_text, name, value), value, starts, {})
    floats = [name for name in case.inputs if is_float(case.dtypes[name])]
    for name in floats:
        text = partial("as if {} were scaled by {}".format, name)
        yield Family(partial(_combined, np.multiply, name), text, 1.0, [1.01], factors.named(case))
    for name in floats:
        text = partial("as if {1} were added to {0}".format, name)
        yield Family(partial(_combined, np.add, name), text, 0.0, [1e-4], {})


def _attr_text(name: str, right: float, value: str) -> str:
    hint = " (is it lost, or added at another step?)" if "eps" in name and float(value) < right / 50 else ""
    return f"as if {name} were {value}, not {right:.6g}{hint}"


def _with_attr(name: str, value: object, problem: Problem) -> Problem:
    case = problem.case
    attrs = {**case.attrs, name: case.op.attrs[name].parse(value)}
    changed = replace(case, attrs=attrs, known_steps=case.steps)
    if isinstance(changed, OpCase) and changed.resized(case.shapes).shapes != case.shapes:
        raise SpecError(f"attrs.{name}", "changes a shape")
    return problem._replace(case=changed)


def _with_inputs(changes: Mapping[str, Callable[[Array], Array]], problem: Problem) -> Problem:
    changed = {name: np.asarray(change(problem.inputs[name])) for name, change in changes.items()}
    return problem._replace(inputs={**problem.inputs, **changed})


def _on(name: str, change: Callable[[Array], Array]) -> Change:
    return partial(_with_inputs, {name: change})


def _combined(ufunc: np.ufunc, name: str, number: float, problem: Problem) -> Problem:
    return _with_inputs({name: lambda tensor: ufunc(tensor, number)}, problem)


def _uncut_axes(problem: Problem) -> list[Place]:
    """Of the inputs that hold no indices. Those that the op runs along come first."""
    layout = problem.case.layout
    places = [
        (each.name, axis)
        for each in problem.case.op.inputs
        for axis, dim in enumerate(layout[each.name])
        if not each.is_index and not isinstance(dim, Free) and problem.inputs[each.name].shape[axis] > 1
    ]
    return sorted(places, key=lambda place: not isinstance(layout[place[0]][place[1]], Along))


def _loops(problem: Problem) -> Iterator[_Loop]:
    """Axes of one length are taken for one loop, unless an input has two of them."""
    case, groups = problem.case, dict[tuple[int, int | None], list[Place]]()
    places = _uncut_axes(problem)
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


def _lost_terms(problem: Problem) -> Iterator[Slip]:
    sums = Step.SUM in problem.case.steps
    places = _uncut_axes(problem) if sums else []
    # Zeroing an input of an exponential or a mean is not the same as leaving it out, so both are tried.
    for length, loop, output_axis in _loops(problem):
        along = f"of {length:,} (along axis {loop[0][1]} of {loop[0][0]})"
        for which, cut in _ends(length, "term" if sums else "element"):
            change = partial(_with_inputs, {name: partial(np.delete, obj=cut, axis=axis) for name, axis in loop})
            omits = None if output_axis is None else (output_axis, cut)
            yield Slip(f"the {'sum' if sums else 'search'} lacks its {which} {along}", change, omits=omits)
    for turn, (name, axis) in itertools.product((slice(0, 2), slice(2, None)), places):
        length = problem.inputs[name].shape[axis]
        for which, cut in list(_ends(length, "term"))[turn]:
            text = f"the sum lacks its {which} of {length:,} (along axis {axis} of {name})"
            yield Slip(text, _on(name, partial(_scaled_at, {axis: cut}, 0)))
    for name in dict.fromkeys(name for name, _ in places):
        axes = [axis for each, axis in places if each == name]
        for corner in (axes, *itertools.combinations(axes, len(axes) - 1)):
            if len(corner) > 1:
                text = f"the sum lacks its last term (over axes {', '.join(map(str, sorted(corner)))} of {name})"
                yield Slip(text, _on(name, partial(_scaled_at, dict.fromkeys(corner, slice(-1, None)), 0)))


def _scaled_at(cuts: Mapping[int, slice], factor: int, tensor: Array) -> Array:
    changed, index = tensor.copy(), tuple(cuts.get(axis, slice(None)) for axis in range(tensor.ndim))
    changed[index] = changed[index] * factor
    return changed


def _extra_terms(problem: Problem) -> Iterator[Slip]:
    if Step.SUM not in problem.case.steps:
        return
    for length, loop, _ in (each for each in _loops(problem) if each.output_axis is None):
        along = f"(along axis {loop[0][1]} of {loop[0][0]})"
        for which, at in (("first", 0), ("last", -1)):
            again = {name: partial(_repeated, axis, at) for name, axis in loop}
            yield Slip(f"the sum counts its {which} term twice {along}", partial(_with_inputs, again))
        for extra in sorted({1, *(-length % tile for tile in TILES if tile < 8 * length)} - {0}):
            padded = {name: partial(_padded, axis, extra) for name, axis in loop}
            text = f"as if the {length:,} terms {along} were padded with zeros to {length + extra:,}"
            yield Slip(f"{text}, and the padding not masked", partial(_with_inputs, padded))


def _repeated(axis: int, at: int, tensor: Array) -> Array:
    return np.concatenate([tensor, tensor.take([at], axis)], axis)


def _padded(axis: int, extra: int, tensor: Array) -> Array:
    return np.pad(tensor, [(0, extra * (each == axis)) for each in range(tensor.ndim)])


def _other_attrs(problem: Problem) -> Iterator[Slip]:
    for name, value in problem.case.attrs.items():
        for other in _alternatives(value, problem.case.op.attrs[name].schema):
            if other != value:
                yield Slip(f"as if {name} were {_shown(other)}, not {_shown(value)}", partial(_with_attr, name, other))


def _alternatives(value: object, schema: Mapping[str, object]) -> list[object]:
    match value:
        case bool():
            return [not value]
        case int():
            return [value + 1, value - 1]
        case "SAME":
            return [down + across for down, across in itertools.product(_ODD_CELL_FIRST, repeat=2)]
        case str() if isinstance(words := schema.get("enum"), list):
            return words
        case tuple() if all(isinstance(each, int) for each in value):
            swapped = tuple(value[at ^ 1] for at in range(len(value))) if len(value) % 2 == 0 else value
            steps = itertools.product(range(len(value)), (1, -1))
            return [swapped, *((*value[:at], value[at] + step, *value[at + 1 :]) for at, step in steps)]
    return []


def _shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(list(value) if isinstance(value, tuple) else value)


def _off_by_one(problem: Problem) -> Iterator[Slip]:
    case = problem.case
    for step, way in ((1, "higher"), (-1, "lower")):
        for axis in range(len(problem.region)) if isinstance(case, OpCase) and case.op.positions else ():
            text = f"a mask or window is off by one, as if each position along axis {axis} were 1 {way}"
            yield Slip(text, partial(_displaced, axis, step))
        for each in case.op.inputs:
            if case.dtypes[each.name].kind == "i":
                limits = each.index_ends(case.shapes, case.attrs) if each.is_index else (None, None)
                yield Slip(f"as if {each.name} were 1 {way}", _on(each.name, partial(_stepped, step, *limits)))
        for name, axis in _uncut_axes(problem):
            text = f"as if {name} were read 1 place {way} along axis {axis}"
            yield Slip(text, _on(name, partial(_read_beside, axis, step)))


def _displaced(axis: int, step: int, problem: Problem) -> Problem:
    cuts = list(problem.region)
    cuts[axis] = slice(cuts[axis].start + step, cuts[axis].stop + step)
    return problem._replace(region=tuple(cuts))


def _stepped(step: int, low: int | None, high: int | None, tensor: Array) -> Array:
    return np.asarray(np.clip(tensor + step, low, high))


def _read_beside(axis: int, step: int, tensor: Array) -> Array:
    edge = slice(-1, None) if step > 0 else slice(0, 1)
    return _scaled_at({axis: edge}, 0, np.roll(tensor, -step, axis))


def _other_inputs(problem: Problem) -> Iterator[Slip]:
    for each in problem.case.op.inputs:
        name, tensor = each.name, problem.inputs[each.name]
        if tensor.dtype.kind == "b":
            yield Slip(f"as if {name} were inverted", _on(name, np.logical_not))
        elif (tensor < 0).any():
            yield Slip(f"as if {name} had lost its sign", _on(name, np.abs))
        yield Slip(f"as if {name} were 0", _on(name, np.zeros_like))
        if not each.is_index:
            yield Slip(f"as if {name} were 1", _on(name, np.ones_like))


def _relatives(problem: Problem) -> Iterator[Slip]:
    """Ops with the same tensors and a word of the name in common, such as gelu and gelu_tanh."""
    case = problem.case
    if not isinstance(case, OpCase):
        return
    words = set(case.op.name.split("_"))
    alike = [
        op
        for op in ops.catalogue()
        if op is not case.op
        and words & set(op.name.split("_")) - {"grad", "apply"}
        and tuple(each.name for each in op.inputs) == case.inputs
        and tuple(each.name for each in op.outputs) == case.outputs
    ]
    for op in sorted(alike, key=lambda op: len(words ^ set(op.name.split("_"))))[:_MOST_RELATIVES]:
        yield Slip(f"it computes {op.name}", partial(_as_op, op))


def _as_op(op: ops.Op, problem: Problem) -> Problem:
    case = problem.case
    attrs = {name: case.attrs.get(name, attr.default) for name, attr in op.attrs.items()}
    if any(attr.required and attrs[name] is None for name, attr in op.attrs.items()):
        raise SpecError("attrs", "has no value to go by")
    changed = replace(case, op=op, attrs=attrs, evaluator=InProcess(op), known_steps=case.steps)
    if changed.resized(case.shapes).shapes != case.shapes:
        raise SpecError("op", "changes a shape")
    return problem._replace(case=changed)


def _narrowed(problem: Problem) -> Iterator[Slip]:
    case = problem.case
    numbers = [each.name for each in case.op.inputs if not each.is_index and case.dtypes[each.name].kind != "b"]
    floats = [name for name in numbers if is_float(case.dtypes[name])]
    for narrow in ("float32", "float16", "bfloat16"):
        digits = format_of(narrow).digits
        wider = [name for name in floats if format_of(case.dtypes[name]).digits > digits]
        matrices = [name for name in wider if len(case.shapes[name]) > 1]
        for rounding in (np.rint, _round_half_away, np.trunc) if wider else ():
            cut = partial(to_digits, digits=digits, rounding=rounding)
            verb = "truncated" if rounding is np.trunc else "rounded"
            yield Slip(f"matches inputs {verb} to {narrow}", partial(_with_inputs, dict.fromkeys(wider, cut)), narrow)
            if Step.PRODUCT in case.steps and 1 < len(matrices) < len(wider):  # tensor cores leave a bias as it is
                change = partial(_with_inputs, dict.fromkeys(matrices, cut))
                yield Slip(f"matches a product's operands {verb} to {narrow}", change, narrow)
        for name in numbers if len(numbers) > 1 else ():
            if name in wider or name not in floats:
                alone = _on(name, partial(to_digits, digits=digits, rounding=np.rint))
                yield Slip(f"as if {name} were rounded to {narrow}", alone, narrow)


def _round_half_away(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(0.5, values)))


def to_digits(values: Array, digits: int, rounding: Callable[[Array], Array]) -> Array:
    mantissa, exponent = np.frexp(values)
    return np.asarray(np.ldexp(rounding(np.ldexp(mantissa, digits)), exponent - digits)).astype(values.dtype)
