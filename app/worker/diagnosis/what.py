"""What the wrong values have in common. Each guess is put to the same rule as the kernel, and kept only if it fits."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from app.worker.diagnosis.evidence import Changes, Evidence
from app.worker.regions import TILES, counted
from ops import Case, Expected, SpecError
from ops.bounds import Step
from ops.dtypes import Array, format_of, is_float, widened
from ops.errors import ReferenceFaultError
from ops.layout import Along

Guess = tuple[str, Expected]
Slip = tuple[str, Changes, Case]
"""A guess that is the reference again, on other inputs or with other attrs."""

_FITTED_LEAST = 6  # a constant fitted to fewer wrong elements proves nothing
_GUESSED_LEAST = 3
_SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4, 8, -8, 16, -16)


def characterise(evidence: Evidence) -> str | None:
    with np.errstate(all="ignore"):
        if plain := _not_finite(evidence) or _rounding(evidence):
            return plain
        guesses = itertools.chain(_simple(evidence), _fitted(evidence)) if evidence.count >= _GUESSED_LEAST else ()
        found = itertools.chain(
            (text for text, guess in guesses if evidence.fits(guess)),
            _other_ties(evidence),
            _fitting_slips(evidence) if evidence.inputs_are_few else (),
            (text for text, guess in _moved(evidence) if evidence.fits(guess)),
        )
        return next(found, None)


def _not_finite(evidence: Evidence) -> str | None:
    got, value = evidence.got[evidence.wrong], evidence.expected.value[evidence.wrong]
    if not np.isfinite(got).any() and np.isfinite(value).all():
        kinds = " or ".join(name for name, test in (("NaN", np.isnan), ("Inf", np.isinf)) if test(got).any())
        return f"{kinds} where the result is finite"
    if (
        is_float(evidence.dtype)
        and (np.abs(got) == format_of(evidence.dtype).largest).all()
        and (np.abs(value) > np.abs(got)).all()
    ):
        return "they saturate instead of overflowing to Inf"
    if np.isnan(value).all() and not np.isnan(got).any():
        return "a NaN is lost"
    return None


def _rounding(evidence: Evidence) -> str | None:
    if not is_float(evidence.dtype) or evidence.count < _FITTED_LEAST:
        return None
    own = format_of(evidence.dtype)
    finite = np.isfinite(evidence.got) & np.isfinite(evidence.expected.value)
    got, value, bound = (each[evidence.wrong & finite] for each in (evidence.got, *evidence.expected))
    if got.size < _FITTED_LEAST:
        return None
    distance = np.abs(got - value)
    if (np.abs(got) < np.abs(value)).all() and (distance <= bound + np.abs(value) * own.roundoff).all():
        return "rounded toward zero, not to nearest"
    for narrow in map(format_of, ("bfloat16", "float16", "float32")):
        held = narrow.digits < own.digits and (got.astype(narrow.name).astype(np.float64) == got).all()
        if held and got.any() and (distance <= bound + 4 * (np.abs(value) * narrow.roundoff + narrow.underflow)).all():
            return f"rounded to {narrow.name} on the way"
    return None


def _simple(evidence: Evidence) -> Iterator[Guess]:
    value, bound = evidence.expected
    exact = np.zeros(value.shape)
    if not evidence.got[evidence.wrong].any():
        yield "they are zero", Expected(exact, exact)
    if (value[evidence.wrong] < 0).all():
        yield "the sign is lost", Expected(np.abs(value), bound)
    yield "the sign is flipped", Expected(-value, bound)
    varied = np.unique(evidence.got[evidence.wrong][:1000]).size >= _GUESSED_LEAST
    for name, tensor in evidence.aligned_inputs.items() if varied else ():
        yield f"a plain copy of {name}", Expected(widened(tensor), exact)
    case = evidence.case
    if not is_float(evidence.dtype) and case.op.outputs[case.outputs.index(evidence.name)].saturates:
        wrapping = replace(case.op, outputs=tuple(replace(each, saturates=False) for each in case.op.outputs))
        wrapped = replace(case, op=wrapping).reference(evidence.inputs, evidence.block[case.outputs[0]])
        yield "wrapped around instead of saturating", Expected(wrapped[evidence.name], exact)


def _fitted(evidence: Evidence) -> Iterator[Guess]:
    value, bound = evidence.expected
    usable = evidence.wrong & np.isfinite(evidence.got) & np.isfinite(value) & (value != 0)
    got, wanted = evidence.got[usable], value[usable]
    if np.unique(wanted[:1000]).size < _FITTED_LEAST:
        return
    if (got == got[0]).all():
        yield f"always {got[0]:.6g}", Expected(np.full(value.shape, got[0]), np.zeros(value.shape))
    # Errors that barely leave the bound would fit any constant close to 1 or 0.
    if np.median(np.abs(got - wanted) / bound[usable]) > 3:
        roundoff = 4 * evidence.criterion.arithmetic.step.roundoff
        slack = 2 * bound + np.abs(value) * roundoff
        factor, offset = float(np.median(got / wanted)), float(np.median(got - wanted))
        yield f"scaled by {_factor(factor)}", Expected(value * factor, slack * abs(factor))
        yield f"off by {offset:+.6g}", Expected(value + offset, slack + abs(offset) * roundoff)
        axes = tuple(axis for axis, dim in enumerate(evidence.case.layout[evidence.name]) if isinstance(dim, Along))
        if len(axes) == 1 and value.shape[axes[0]] >= _FITTED_LEAST:
            factors = np.median(evidence.got / value, axes, keepdims=True)
            span = " to ".join(_factor(end(factors)) for end in (np.nanmin, np.nanmax))
            text = f"each row is scaled by a factor of its own, from {span}"
            yield text, Expected(value * factors, slack * np.abs(factors))


def _factor(factor: float) -> str:
    return f"1 {'+' if factor > 1 else '-'} {abs(factor - 1):.2g}" if 0 < abs(factor - 1) < 1e-4 else f"{factor:.6g}"


def _fitting_slips(evidence: Evidence) -> Iterator[str]:
    # A user's reference need not take the changed inputs, and the kernel has failed all the same.
    with contextlib.suppress(ReferenceFaultError):
        for text, changes, case in _slips(evidence):
            if evidence.fits_if(changes, case, everywhere=True):
                yield text


def _slips(evidence: Evidence) -> Iterator[Slip]:
    case = evidence.case
    if Step.SUM in case.steps and evidence.got.size >= _GUESSED_LEAST:
        yield from _without_terms(evidence)
    if evidence.count < _GUESSED_LEAST:
        return
    for name, tensor in evidence.inputs.items():
        if tensor.dtype.kind != "b" and (tensor < 0).any():
            yield f"as if {name} had lost its sign", {name: np.abs}, case
        yield f"as if {name} were 0", {name: np.zeros_like}, case
    for name, value in case.attrs.items():
        if isinstance(value, bool) or (isinstance(value, float) and value):
            other = not value if isinstance(value, bool) else 0.0
            try:
                changed = replace(case, attrs={**case.attrs, name: case.op.attrs[name].parse(other)})
                if changed.resized(case.shapes).shapes != case.shapes:
                    continue
            except SpecError:
                continue
            yield f"as if {name} were {str(other).lower()}", {}, changed


def _rows(evidence: Evidence) -> Iterator[tuple[str, Array, int]]:
    """The first input whose rows run along one axis, with that axis."""
    for name, tensor in evidence.inputs.items():
        axes = [axis for axis, dim in enumerate(evidence.case.layout[name]) if isinstance(dim, Along)]
        if len(axes) == 1:
            yield name, tensor, axes[0]
            return


def _without_terms(evidence: Evidence) -> Iterator[Slip]:
    for name, tensor, axis in _rows(evidence):
        length = tensor.shape[axis]
        tails = sorted({1, *(length % tile for tile in TILES if tile < length)} - {0})
        lost = [
            (f"last {'term' if tail == 1 else counted(tail, 'term')}", slice(length - tail, None)) for tail in tails
        ]
        for which, terms in [*lost, ("first term", slice(0, 1))]:
            yield f"the sum lacks its {which} of {length:,}", {name: partial(_zeroed, axis, terms)}, evidence.case


def _zeroed(axis: int, terms: slice, tensor: Array) -> Array:
    shortened = tensor.copy()
    shortened.swapaxes(0, axis)[terms] = 0
    return shortened


def _other_ties(evidence: Evidence) -> Iterator[str]:
    """For an output of indices: the kernel's point at the same values as the expected ones do."""
    if is_float(evidence.dtype) or Step.SUM in evidence.case.steps:
        return
    for _, tensor, axis in _rows(evidence):
        indices = (evidence.got, evidence.expected.value)
        if evidence.got.ndim == tensor.ndim - 1 and all(
            ((each >= 0) & (each < tensor.shape[axis])).all() for each in indices
        ):
            chosen, wanted = (np.take_along_axis(tensor, np.expand_dims(each, axis), axis) for each in indices)
            if np.array_equal(chosen, wanted, equal_nan=True):
                yield "another of several equal elements is picked"


def _moved(evidence: Evidence) -> Iterator[Guess]:
    """These must explain nearly the whole output, since a value that repeats would fit by chance."""
    value, bound = evidence.expected
    if evidence.count < max(_FITTED_LEAST, value.size // 4):
        return
    if value.ndim >= 2:
        swapped = (each.swapaxes(-1, -2).reshape(value.shape) for each in (value, bound))
        yield "transposed" if value.ndim == 2 else "the last two axes are swapped", Expected(*swapped)
    for axis, size in enumerate(value.shape):
        along = f" along axis {axis}" if value.ndim > 1 else ""
        yield f"reversed{along}", Expected(np.flip(value, axis), np.flip(bound, axis))
        for shift in (each for each in _SHIFTS if 2 * abs(each) < size):
            yield (
                f"shifted by {shift:+}{along}",
                Expected(np.roll(value, shift, axis), _shifted_bound(bound, shift, axis)),
            )


def _shifted_bound(bound: Array, shift: int, axis: int) -> Array:
    """Anything may have come in at the edge."""
    moved = np.roll(bound, shift, axis)
    moved.swapaxes(0, axis)[slice(0, shift) if shift > 0 else slice(shift, None)] = np.inf
    return moved
