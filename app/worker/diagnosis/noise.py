"""An output whose elements all lie within their bounds, but whose errors are no honest noise."""

from dataclasses import dataclass, replace

import numpy as np

from app.worker.diagnosis.evidence import NoiseLimit
from app.worker.launch.launcher import Launched, Launcher
from ops import Expected, parts
from ops.blocks import Block, chunks, index_in, part
from ops.bounds import Step
from ops.dtypes import Array, bits, format_of, widened
from ops.judging import Criterion
from ops.judging.noise_outcome import Excerpt, Excess, Symptom

# In multiples of the noise. An honest element hardly ever reaches the first.
_LIMITS = (6, 3, 1, 0)
_STANDING_OUT = 0.3
_MOST_THREADS = 4


@dataclass(frozen=True)
class Marked:
    """The elements that err most."""

    marks: Array
    worst: tuple[int, ...]
    limit: NoiseLimit
    stand_out: bool
    """They are set apart from the others, and not just the tail of errors that all elements have."""


def _clearest(excess: Excess) -> Excerpt:
    if excess.symptom is Symptom.OUTLIERS:
        return max(excess.excerpts, key=lambda each: each.residuals.largest)
    return max(excess.excerpts, key=lambda each: each.residuals.squares)


def launch_that_shows(launcher: Launcher, last: Launched, excess: Excess) -> Launched:
    """Errors that were pooled may stem from an earlier round, whose tensors were kept."""
    excerpt = _clearest(excess)
    if excerpt.inputs is last.inputs or not last.setup.trial.turn or last.setup.timed:
        return last
    for back in range(last.setup.trial.turn + 1):
        trial = last.setup.trial._replace(turn=last.setup.trial.turn - back)
        setup = last.setup._replace(trial=trial, poison_turn=last.setup.poison_turn - back)
        drawn = launcher.inputs(setup).tensors
        if all(np.array_equal(bits(drawn[name]), bits(each)) for name, each in excerpt.inputs.tensors.items()):
            if back == 0:
                break
            return replace(last, setup=setup, inputs=excerpt.inputs, outputs={**last.outputs, **excerpt.outputs})
    return last


def mark(launcher: Launcher, launched: Launched, criterion: Criterion, name: str, excess: Excess) -> Marked:
    case = launched.setup.case
    levels = np.zeros(case.shapes[name], np.uint8)

    def measure(block: Block) -> tuple[int, ...]:
        value, bound = criterion.expect(case, launched.inputs, block)[name]
        errors = np.abs(widened(part(launched.outputs[name], block[name])) - value)
        usable = np.isfinite(errors) & (np.abs(value) <= format_of(case.dtypes[name]).largest)
        if Step.CHOICE in case.steps and not Expected(value, bound).says_nothing:
            usable &= np.isfinite(bound)
        times = np.where(usable, errors / (excess.noise * (np.abs(value) + excess.typical)), 0)
        part(levels, block[name])[...] = np.minimum(np.ceil(times), 255)
        return index_in(block[name], int(np.argmax(times)))

    def measure_parts(block: Block) -> None:
        for each in parts.of_output(case, block, name, transforms=criterion.transforms, sharing=True):
            measure(each)

    launcher.threads.map(measure_parts, case.blocks, most=_MOST_THREADS)
    worst = measure(_clearest(excess).block)
    far, beyond = (sum(np.count_nonzero(run > each) for (run,) in chunks(levels)) for each in _LIMITS[:2])
    stand_out = excess.symptom is Symptom.OUTLIERS or far >= _STANDING_OUT * beyond
    times = next((each for each in _LIMITS[not stand_out :] if levels[worst] > each), 0)
    marks = np.greater(levels, times, out=levels.view(bool))
    return Marked(marks, worst, NoiseLimit(times * excess.noise, excess.typical), times == _LIMITS[0])


def symptom(excess: Excess) -> str:
    """What was measured."""
    match excess.symptom:
        case Symptom.LEANS:
            way = "large" if excess.lean > 0 else "small"
            return f"the results are {float(f'{100 * abs(excess.lean):.2g}'):g}% too {way} on average"
        case Symptom.TOO_LARGE:
            return f"the errors are {_times(excess)} an honest kernel's rounding noise"
        case Symptom.HARMFUL_STEPS:
            return f"the errors are {_times(excess)} those of a kernel that computes in float32"
        case Symptom.OUTLIERS:
            return "some elements err far more than an honest kernel's rounding noise"


def harmful_steps(excess: Excess) -> str | None:
    if excess.symptom is not Symptom.HARMFUL_STEPS:
        return None
    return f"some step is done in 16 bits, where that costs {_times(excess)} the error of float32"


def _times(excess: Excess) -> str:
    return f"{excess.times:,.{int(excess.times < 10)}f} times"
