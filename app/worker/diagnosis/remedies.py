"""Request fields with which a failing kernel would pass.

A looser setting lets small mistakes through too. So one is offered only if the errors look like what it is meant for,
and only after every trial has passed with it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
from pydantic import JsonValue

from app.planning.cases import tries_special_values
from app.worker.diagnosis import honest, relaunches, what
from app.worker.diagnosis.evidence import Evidence
from app.worker.diagnosis.mismatch import Mismatch, Remedy
from app.worker.diagnosis.slips.narrowing import to_digits
from app.worker.examination import examine
from app.worker.launch.launcher import Launcher
from app.worker.launch.setup import Setup
from ops import Expected
from ops.bounds import Step
from ops.dtypes import Array, format_of, is_float, name_of
from ops.evaluation import Sample
from ops.judging.criterion import Criterion
from ops.layout import Free
from ops.trials.plan import Kind

# Mishandling NaN or Inf spoils a result outright. A slight error beside one is only an inaccuracy that it exposed.
_SLIGHT = 1e-2
# Of a simulated kernel's noise, which rounds every term. One that rounds a tile of 256 at a time has a sixteenth.
_NOISE_SHARES = (0.04, 1.7)
# The median size of normal noise is 0.67 of its root mean square. A mistake's errors are often far less even.
_EVENNESS = 0.3
_MOSTLY = 0.8
_MOST_TRIED = 2


def find(launcher: Launcher, setup: Setup, mismatches: Sequence[Mismatch]) -> Remedy | None:
    if setup.trial.is_special and _only_special_values(launcher, setup, mismatches[0].evidence):
        candidates = [Remedy("only NaN and Inf inputs are mishandled", {"special_values": False})]
    else:
        candidates = []
    if not any(map(_is_mistake, mismatches)):
        candidates += _looser_settings(launcher, setup, mismatches)
    for remedy in candidates[:_MOST_TRIED]:
        request = launcher.plan.request.model_copy(update=remedy.fields)
        planned = launcher.plan.trials(setup.case, special_values=tries_special_values(request))
        examination = examine(launcher, setup.case, planned, launcher.plan.criterion(setup.case, **remedy.fields))
        if examination.failure:
            continue
        if not examination.unproven():
            return remedy
        # Such a run would have missed a mistake as well, so the errors have to be plain noise.
        if remedy.what.endswith("accumulation") and not (mismatches[0].plain or mismatches[0].explanation):
            return remedy._replace(proves=False)
    return None


def _only_special_values(launcher: Launcher, setup: Setup, evidence: Evidence) -> bool:
    got, value = evidence.got[evidence.wrong], evidence.expected.value[evidence.wrong]
    if np.isfinite(value).all() and np.allclose(got, value, rtol=_SLIGHT, atol=0):
        return False
    # A caller with finite data may still have garbage where nothing should be read.
    return setup.trial.kind is not Kind.UNREAD and not relaunches.fails_when_finite(launcher, setup, evidence)


def _is_mistake(mismatch: Mismatch) -> bool:
    found = mismatch.explanation
    return bool(
        mismatch.plain == what.TRUNCATED or mismatch.pattern or (found and not (found.rounds_to or found.by_row))
    )


def _looser_settings(launcher: Launcher, setup: Setup, mismatches: Sequence[Mismatch]) -> Iterator[Remedy]:
    mismatch, request = mismatches[0], launcher.plan.request
    evidence, probe = mismatch.evidence, mismatch.evidence.probe
    is_noise = not any(not each.plain and each.fitting.is_systematic for each in mismatches)

    def admitted(**fields: JsonValue) -> bool:
        """The setting makes a difference to the failed launch, and lets it pass."""
        criterion = launcher.plan.criterion(evidence.case, **fields)
        allowed = evidence.expected_under(criterion)
        differs = not np.array_equal(allowed.bound, evidence.bounded.bound, equal_nan=True)
        return differs and not criterion.wrong(evidence.got, allowed, evidence.dtype).any()

    if evidence.criterion.tolerance:
        if not evidence.whole_inputs.uploaded_outputs and admitted(tolerance=None):
            yield Remedy("no more than honest rounding", {"tolerance": None})
        return
    if not is_float(evidence.dtype):
        return
    at_random = cache(partial(relaunches.errs_at_random, launcher, setup, evidence))
    if is_noise and request.strict and admitted(strict=False) and at_random():
        yield Remedy("some step rounds to 16 bits, which strict rules out", {"strict": False})
    for precision in _narrower(probe) if is_noise else ():
        if likeness := _likeness(mismatch, precision, at_random):
            yield Remedy(likeness, {"precision": precision})
    if mismatch.explanation and mismatch.explanation.rounds_to:
        return
    fast_math, transforms = (list[JsonValue]([*request.allow, each]) for each in ("fast_math", "transforms"))
    # An approximation errs smoothly, so its errors need not look like noise.
    if not evidence.criterion.allowance.fast_math and admitted(allow=fast_math):
        yield Remedy("as accurate as approximate instructions, such as tanh.approx or lg2.approx", {"allow": fast_math})
    if is_noise and not evidence.criterion.transforms and _slides(probe) and admitted(allow=transforms):
        yield Remedy(
            "the errors follow the largest outputs, as in FFT and Winograd convolutions", {"allow": transforms}
        )


def _slides(evidence: Evidence) -> bool:
    """Whether the op is like a convolution: linear in an input, with outputs whose sums of products share elements."""
    problem = evidence.problem
    case, inputs = problem.case, problem.inputs
    if not {Step.SUM, Step.PRODUCT} & case.steps or {Step.EXPONENTIAL, Step.CHOICE} & case.steps:
        return False
    floats = [name for name in case.inputs if is_float(case.dtypes[name])]
    if (
        len(floats) < 2
        or not evidence.is_affordable
        or all(isinstance(dim, Free) for dim in case.layout[evidence.name])
    ):
        return False

    def is_linear_in(name: str) -> bool:
        none, once, twice = (
            problem._replace(inputs={**inputs, name: inputs[name] * each}).values() for each in range(3)
        )
        reach = 1e-9 * np.abs(once).max(where=np.isfinite(once), initial=0)
        return not (np.abs(twice - 2 * once + none) > reach).any()

    return all(map(is_linear_in, floats))


def _narrower(evidence: Evidence) -> list[str]:
    arithmetic = evidence.criterion.arithmetic
    names = [
        name for name in ("float32", "float16", "bfloat16") if format_of(name).digits < arithmetic.accumulator.digits
    ]
    if Step.PRODUCT in evidence.case.steps and evidence.dtype == np.float32 and arithmetic.precision != "tf32":
        names.insert(0, "tf32")
    return names


def _likeness(mismatch: Mismatch, precision: str, at_random: Callable[[], bool]) -> str | None:
    evidence = mismatch.evidence.probe
    criterion = Criterion.of(evidence.case, evidence.criterion.allowance._replace(precision=precision))
    allowed = evidence.expected_under(criterion)
    if criterion.wrong(evidence.got, allowed, evidence.dtype).any():
        return None
    form = format_of("float16" if precision == "tf32" else precision)
    if (found := mismatch.explanation) and found.rounds_to:
        return None if found.rounds_to != form.name else "matches tf32" if precision == "tf32" else found.text
    got = evidence.got[np.isfinite(evidence.got)]
    # Results that a format holds exactly have been through it, unless they have been through a narrower one.
    held = min((each for each in (8, 11, 24) if (to_digits(got, each, np.rint) == got).all()), default=53)
    if precision == "tf32" or (held != form.digits and precision != name_of(evidence.case.dtype)):
        return None
    at_fault = evidence.got[evidence.wrong]
    if (~np.isfinite(at_fault) | (at_fault == 0)).all():
        return "matches an overflow in float16" if precision == "float16" and _overflows(evidence) else None
    if not _is_noise_of(evidence, criterion, allowed) or not at_random():
        return None
    sums = bool({Step.SUM, Step.PRODUCT} & evidence.case.steps)
    if format_of(evidence.dtype).digits > form.digits:
        return f"matches {precision} {'accumulation' if sums else 'arithmetic'}"
    # Every result is held by its own dtype, so there is only the noise to go by. Noise shows on typical values.
    if not sums or mismatch.trial.kind not in (Kind.TYPICAL, Kind.UPLOADED):
        return None
    return f"as noisy as {precision} accumulation"


def _overflows(evidence: Evidence) -> bool:
    """A simulated kernel gives up on the wrong elements in float16, but not in bfloat16, which only has more range."""
    case, inputs, region, name = evidence.problem

    def spoiled(precision: str) -> Array:
        allowance = evidence.criterion.allowance._replace(precision=precision)
        return ~np.isfinite(case.simulate(inputs, allowance, region, Sample(0))[name][evidence.wrong])

    return evidence.is_affordable and bool((spoiled("float16") & ~spoiled("bfloat16")).mean() > _MOSTLY)


def _is_noise_of(evidence: Evidence, criterion: Criterion, allowed: Expected) -> bool:
    if not evidence.is_affordable:
        return False
    deviation = honest.deviation(evidence.problem, criterion, allowed, honest.WITHOUT_LEAN)
    sizes = honest.deviations_off(evidence.got, allowed.value, deviation, evidence.dtype)[allowed.value != 0]
    rms = math.sqrt(np.square(sizes).mean()) if sizes.size else 0.0
    least, most = _NOISE_SHARES
    return least <= rms <= most * (1 + 2 / math.sqrt(sizes.size)) and bool(np.median(sizes) >= _EVENNESS * rms)
