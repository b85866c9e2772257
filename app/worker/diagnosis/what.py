"""What the wrong values have in common. Each guess is put to the same rule as the kernel, and kept only if it fits."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.worker.diagnosis import factors
from app.worker.diagnosis.evidence import FITTED_LEAST, GUESSED_LEAST, Evidence
from app.worker.diagnosis.slips.narrowing import to_digits
from ops import Expected
from ops.bounds import Step
from ops.dtypes import Array, format_of, is_float, widened
from ops.judging.criterion import distance
from ops.layout import Along

Guess = tuple[str, Expected]

TRUNCATED = "rounded toward zero, not to nearest"

_NEARLY_ALL = 0.9
_SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4, 8, -8, 16, -16)


def plain_to_see(evidence: Evidence) -> str | None:
    """What says more than any mistake that would give the same values."""
    guesses = _simple(evidence) if evidence.count >= GUESSED_LEAST else ()
    found = itertools.chain((text for text, guess in guesses if evidence.fits(guess)), _other_ties(evidence))
    return _not_finite(evidence) or _rounding(evidence) or _narrow_integers(evidence) or next(found, None)


def pattern(evidence: Evidence) -> str | None:
    """What holds for the wrong elements, though perhaps not for the others."""
    return next(
        (text for text, guess in itertools.chain(_fitted(evidence), _moved(evidence)) if evidence.fits(guess)), None
    )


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
        is_overflow = np.isfinite(value).any()
        return "they saturate instead of overflowing to Inf" if is_overflow else "the largest number stands in for Inf"
    if np.isnan(value).all() and not np.isnan(got).any():
        return "a NaN is lost"
    return None


def _rounding(evidence: Evidence) -> str | None:
    if not is_float(evidence.dtype) or evidence.count < FITTED_LEAST:
        return None
    own = format_of(evidence.dtype)
    finite = np.isfinite(evidence.got) & np.isfinite(evidence.expected.value)
    got, value, bound = (each[evidence.wrong & finite] for each in (evidence.got, *evidence.narrowed))
    if got.size < FITTED_LEAST:
        return None
    distance = np.abs(got - value)
    # A slight lean also leaves the wrong elements too small, but the others are then not cut off exactly.
    cut_off = evidence.got[finite] == to_digits(evidence.expected.value[finite], own.digits, np.trunc)
    if (
        (np.abs(got) < np.abs(value)).all()
        and cut_off.mean() >= _NEARLY_ALL
        and cut_off[evidence.wrong[finite]].mean() >= _NEARLY_ALL
    ):
        return TRUNCATED
    for narrow in map(format_of, ("bfloat16", "float16", "float32")):
        held = narrow.digits < own.digits and (got.astype(narrow.name).astype(np.float64) == got).all()
        if held and got.any() and (distance <= bound + 4 * (np.abs(value) * narrow.roundoff + narrow.underflow)).all():
            return f"rounded to {narrow.name} on the way"
    return None


def _narrow_integers(evidence: Evidence) -> str | None:
    if evidence.dtype.kind not in "iu":
        return None
    got, value = evidence.got[evidence.wrong], evidence.expected.value[evidence.wrong]
    for narrow in map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32", "uint32")):
        is_telling = got.any() and narrow.itemsize * got.size > 1
        if is_telling and narrow.itemsize < evidence.dtype.itemsize and (value.astype(narrow) == got).all():
            return f"wrapped around as in {narrow}"
    for form in map(format_of, ("float32", "float64")):
        held = (got.astype(form.name).astype(np.int64) == got).all()
        large = (np.abs(value) > 2.0**form.digits).mean() > 0.5
        close = np.median(distance(got, value) / np.abs(value)) < 64 * form.roundoff
        if held and large and close and got.size >= FITTED_LEAST:
            return f"the low bits are lost, as in {form.name}"
    return None


def _simple(evidence: Evidence) -> Iterator[Guess]:
    value, bound = evidence.bounded
    exact = np.zeros(value.shape)
    if not evidence.got[evidence.wrong].any():
        yield "they are zero", Expected(exact, exact)
    if (value[evidence.wrong] < 0).all():
        yield "the sign is lost", Expected(np.abs(value), bound)
    yield "the sign is flipped", Expected(-value, bound)
    varied = np.unique(evidence.got[evidence.wrong][:1000]).size >= GUESSED_LEAST
    for name, tensor in evidence.aligned_inputs.items() if varied else ():
        yield f"a plain copy of {name}", Expected(widened(tensor), exact)
    case = evidence.case
    if not is_float(evidence.dtype) and case.op.outputs[case.outputs.index(evidence.name)].saturates:
        wrapping = replace(case.op, outputs=tuple(replace(each, saturates=False) for each in case.op.outputs))
        wrapped = replace(case, op=wrapping).reference(evidence.inputs, evidence.block[case.outputs[0]])
        yield "wrapped around instead of saturating", Expected(wrapped[evidence.name], exact)


def _fitted(evidence: Evidence) -> Iterator[Guess]:
    value, bound = evidence.narrowed
    usable = evidence.wrong & np.isfinite(evidence.got) & np.isfinite(value) & (value != 0)
    got, wanted = evidence.got[usable], value[usable]
    if np.unique(wanted[:1000]).size < FITTED_LEAST:
        return
    if (got == got[0]).all():
        yield f"always {got[0]:.6g}", Expected(np.full(value.shape, got[0]), np.zeros(value.shape))
    # Errors that barely leave the bound would fit any constant close to 1 or 0.
    roundoff = 4 * evidence.criterion.arithmetic.step.roundoff
    slack = 2 * bound + np.abs(value) * roundoff
    if np.median(np.abs(got - wanted) / slack[usable]) > 2:
        factor, offset = float(np.median(got / wanted)), float(np.median(got - wanted))
        yield f"scaled by {factors.shown(factor)}", Expected(value * factor, slack * abs(factor))
        yield f"off by {offset:+.6g}", Expected(value + offset, slack + abs(offset) * roundoff)


def _rows(evidence: Evidence) -> Iterator[tuple[str, Array, int]]:
    """The first input whose rows run along one axis, with that axis."""
    for name, tensor in evidence.inputs.items():
        axes = [axis for axis, dim in enumerate(evidence.case.layout[name]) if isinstance(dim, Along)]
        if len(axes) == 1:
            yield name, tensor, axes[0]
            return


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
    value, bound = evidence.bounded
    if evidence.count < max(FITTED_LEAST, value.size // 4):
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
