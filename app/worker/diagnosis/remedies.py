"""Request fields with which a failing kernel would pass. Each is tried before it is named."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from app.worker.diagnosis.evidence import Evidence
from app.worker.examination import examine
from app.worker.launch.launcher import Launcher
from ops import Case
from ops.bounds import Step
from ops.dtypes import Array, format_of, is_float
from ops.judging.criterion import Criterion, bound_shares
from ops.trials import Trial

# An error far below what a narrower format allows is not that format's doing.
_LEAST_SHARE_USED = 1e-3
# Mishandling NaN or Inf spoils a result outright. A slight error beside one is only an inaccuracy that it exposed.
_SLIGHT = 1e-2


class Remedy(NamedTuple):
    what: str
    fields: dict[str, JsonValue]


def candidates(evidence: Evidence, trial: Trial) -> list[Remedy]:
    """From the failed launch alone."""
    if trial.kind.is_special:
        got, value = evidence.got[evidence.wrong], evidence.expected.value[evidence.wrong]
        if np.isfinite(value).all() and np.allclose(got, value, rtol=_SLIGHT, atol=0):
            return []
        return [Remedy("only NaN and Inf inputs are mishandled", {"special_values": False})]
    if evidence.criterion.tolerance:
        if evidence.whole_inputs.uploaded_outputs:
            return []
        derived = replace(
            Criterion.of(evidence.case, evidence.criterion.allowance), transforms=evidence.criterion.transforms
        )
        fits = evidence.fits(evidence.expected_under(derived))
        return [Remedy("no more than honest rounding", {"tolerance": None})] if fits else []
    if not is_float(evidence.dtype):
        return []
    # A wide bound would also let small real bugs through, so a precision is named only if the errors look like its own.
    likenesses = {precision: _likeness(evidence, precision) for precision in _narrower(evidence)}
    return [Remedy(what, {"precision": precision}) for precision, what in likenesses.items() if what]


def first_that_passes(launcher: Launcher, case: Case, remedies: Sequence[Remedy]) -> Remedy | None:
    for remedy in remedies:
        request = launcher.plan.request.model_copy(update=remedy.fields)
        planned = launcher.plan.trials(case, special_values=request.special_values)
        examination = examine(launcher, case, planned, launcher.plan.criterion(case, **remedy.fields))
        if not examination.failure and not examination.unproven():
            return remedy
    return None


def _narrower(evidence: Evidence) -> list[str]:
    digits = evidence.criterion.arithmetic.accumulator.digits
    names = [name for name in ("float32", "float16", "bfloat16") if format_of(name).digits < digits]
    if (
        Step.PRODUCT in evidence.case.steps
        and evidence.dtype == np.float32
        and evidence.criterion.arithmetic.precision != "tf32"
    ):
        names.insert(0, "tf32")
    return names


def _likeness(evidence: Evidence, precision: str) -> str | None:
    criterion = Criterion.of(evidence.case, evidence.criterion.allowance._replace(precision=precision))
    for each in (evidence.spot, evidence):
        allowed = each.expected_under(criterion)
        if criterion.wrong(each.got, allowed, each.dtype).any():
            return None
    shares = bound_shares(evidence.got, allowed)[evidence.wrong]
    at_fault = evidence.got[evidence.wrong]
    spoiled = ~np.isfinite(at_fault) | (at_fault == 0)
    if precision == "float16" and (spoiled & (np.isinf(allowed.bound[evidence.wrong]) | np.isinf(shares))).all():
        return "matches an overflow in float16"
    digits = format_of("float16" if precision == "tf32" else precision).digits
    floats = [name for name in evidence.case.inputs if is_float(evidence.case.dtypes[name])]
    for rounding in (np.rint, _round_half_away, np.trunc) if evidence.inputs_are_few else ():
        if evidence.fits_if(dict.fromkeys(floats, partial(_to_digits, digits=digits, rounding=rounding))):
            return f"matches {precision}" if precision == "tf32" else f"matches inputs rounded to {precision}"
    got = evidence.got[np.isfinite(evidence.got)]
    if precision == "tf32" or (_to_digits(got, digits, np.rint) != got).any() or np.median(shares) < _LEAST_SHARE_USED:
        return None
    return f"matches {precision} {'accumulation' if Step.SUM in evidence.case.steps else 'arithmetic'}"


def _round_half_away(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(0.5, values)))


def _to_digits(values: Array, digits: int, rounding: Callable[[Array], Array]) -> Array:
    mantissa, exponent = np.frexp(values)
    return np.asarray(np.ldexp(rounding(np.ldexp(mantissa, digits)), exponent - digits))
