"""An op with no rule and no decomposition. PyTorch runs it in float64, and it counts as one rounded step.

How it carries its operands' errors is measured, by running it again with the operands moved.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ops.bounds import Arithmetic, Bounded, Step
from ops.bounds.arithmetic import record
from ops.dtypes import Array, Tensor
from ops.own.aten import faults, layouts
from ops.own.aten.dispatch import name_of
from ops.own.aten.layouts import Layout
from ops.own.aten.tensors import as_array
from ops.own.nesting import among, replaced

_LIBRARY_ROUNDINGS = 16
_RANDOM_PROBES = 4
_BEYOND_PROBES = 8
"""A few random moves show how an op spreads errors as a rule, not at worst."""
# These only move, count or compare numbers.
_EXACT = ("nonzero", "masked_select", "unique", "_unique", "median", "mode", "kthvalue", "cummax", "cummin", "view")


def evaluate(op: Any, args: Any, options: dict[str, Any], operands: Sequence[Tensor]) -> tuple[Any, Any]:
    """The results and their layouts, nested alike. `operands` are the contents of the tensors among the arguments."""
    values = [each.value if isinstance(each, Bounded) else each for each in operands]
    computed = _call(op, args, options, values)
    if not (tensors := list(among(computed))):
        return computed, None
    if any(each.layout != torch.strided for each in tensors):
        raise faults.unknown_op(name_of(op), "its result is not dense")
    results: list[Tensor] = [as_array(each) for each in tensors]
    if operands and isinstance(operands[0], Bounded):
        results = _bounded(op, args, options, operands, results)
    found = map(Layout.contiguous, (each.shape for each in tensors), _dtypes(op, args, options, tensors))
    remaining = iter(results)
    return replaced(lambda _: next(remaining), computed), replaced(lambda _: next(found), computed)


def _wide(dtype: Any) -> Any:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else dtype


def _call(op: Any, args: Any, options: dict[str, Any], values: Sequence[Array]) -> Any:
    remaining = iter(values)
    wide: Any = (lambda dtype: dtype) if op is torch.ops.aten.view.dtype else _wide  # that one reads the bits

    def real(tensor: Any) -> Any:
        numbers = torch.from_numpy(np.array(next(remaining), order="C"))
        return torch.view_as_complex(numbers) if tensor.is_complex() else numbers.to(wide(tensor.dtype))

    given, named = replaced(wide, replaced(real, (args, options)), torch.dtype)
    try:
        return op(*given, **named | ({"device": "cpu"} if "device" in named else {}))
    except NotImplementedError as error:
        raise faults.unknown_op(name_of(op), error) from None


def _dtypes(op: Any, args: Any, options: dict[str, Any], results: Sequence[Any]) -> list[Any]:
    """Those that the results have in the reference."""
    try:
        return [each.dtype for each in among(layouts.of_results(op, args, options), Layout)]
    except (RuntimeError, IndexError):  # it takes no zeros, or its shapes depend on the values
        floats = [each.dtype for each in among(args) if each.is_floating_point()]
        return [floats[0] if floats and each.is_floating_point() else each.dtype for each in results]


def _bounded(
    op: Any, args: Any, options: dict[str, Any], operands: Sequence[Bounded], results: Sequence[Array]
) -> list[Bounded]:
    arithmetic, pointwise = operands[0].arithmetic, torch.Tag.pointwise in op.tags
    rounds = not name_of(op).startswith(_EXACT) and any(each.dtype.kind == "f" for each in results)
    if not rounds and all(each.is_exact for each in operands):
        return [Bounded(each, None, arithmetic) for each in results]
    record(Step.ROUNDING if rounds else Step.CHOICE)
    # An honest algorithm gives about the true result for operands that are a few roundings off.
    own = _LIBRARY_ROUNDINGS * arithmetic.accumulator.roundoff * rounds
    reaches = [each.margin + own * np.abs(np.nan_to_num(each.value, posinf=0, neginf=0)) for each in operands]
    moves = [np.zeros(each.shape) for each in results]
    for signs in _probes(operands, pointwise, arithmetic):
        moved = [
            each.value + np.where(np.isfinite(reach), reach, 0) * sign if each.is_float else each.value
            for each, reach, sign in zip(operands, reaches, signs, strict=True)
        ]
        moves = [np.maximum(*each) for each in zip(moves, _distances(op, args, options, moved, results), strict=True)]
    unknown = [np.isinf(each.margin) if each.is_float else each.margin > 0 for each in operands]
    bounded = []
    for value, move in zip(results, moves, strict=True):
        finite = np.isfinite(move)
        if rounds and not pointwise and value.dtype.kind == "f" and finite.any():
            move = _BEYOND_PROBES * np.maximum(move, np.sqrt(np.square(move[finite]).mean()))
        for each in unknown:
            move = np.where(each if pointwise and each.shape == value.shape else each.any(), np.inf, move)
        bounded.append(_as_step(value, move, own, arithmetic, _BEYOND_PROBES if not pointwise else 1))
    return bounded


def _probes(operands: Sequence[Bounded], pointwise: bool, arithmetic: Arithmetic) -> Iterator[Sequence[Any]]:
    """The ways in which to move the operands."""
    if pointwise:
        yield from itertools.product((1, -1), repeat=len(operands))
        return
    random = np.random.default_rng(0)
    yield [1] * len(operands)
    for _ in range(1 if arithmetic.simulation else _RANDOM_PROBES):
        yield [random.choice((-1.0, 1.0), each.shape) for each in operands]


def _distances(
    op: Any, args: Any, options: dict[str, Any], moved: Sequence[Array], results: Sequence[Array]
) -> Iterator[Array]:
    try:
        others = [as_array(each) for each in among(_call(op, args, options, moved))]
    except RuntimeError:  # they were moved out of its domain
        others = [np.empty((0, 0))] * len(results)
    for value, other in zip(results, others, strict=True):
        if other.shape != value.shape:
            yield np.full(value.shape, np.inf)
            continue
        same = (other == value) | (other != other) & (value != value)
        distance = np.abs(np.subtract(other, value, dtype=np.float64))
        yield np.where(same, 0, np.where(np.isnan(distance), np.inf, distance))


def _as_step(value: Array, move: Array, own: float, arithmetic: Arithmetic, widened_by: int) -> Bounded:
    if value.dtype.kind != "f" or not own:
        return Bounded(value, None if arithmetic.simulation else move, arithmetic)
    move = move + own * np.where(np.isfinite(value), np.abs(value), 0)
    if simulation := arithmetic.simulation:
        disturbed = simulation.disturbed(value, move / widened_by)
        return Bounded(simulation.rounded(disturbed, arithmetic.step), None, arithmetic)
    floor = np.where(np.isfinite(value), arithmetic.step.underflow, 0)
    return Bounded(value, move + floor, arithmetic).narrowed(arithmetic.step).within_range()
