"""The service's trials and judging for a Python function of the inputs, with no process in between."""

import numpy as np

from ops import trials
from ops.bounds import Allowance
from ops.dtypes import format_of, is_float
from ops.judging import Criterion, TrialInputs, judge
from ops.judging.noise_trials import NoiseTrials
from ops.threads import Threads
from ops.trials.plan import Kind

THREADS = Threads(1)


def failures(case, kernel, seed=0, kinds=Kind, **allowance):
    """Yields each trial that fails, with "bound" or the noise test's symptom."""
    criterion = Criterion.of(case, Allowance(**allowance))
    noise, waiting = NoiseTrials(case, criterion, requested=True), [t for t in trials.plan(case) if t.kind in kinds]
    while waiting:
        trial = waiting.pop(0)
        with np.errstate(all="ignore"):
            inputs = TrialInputs(trials.draw(case, trial, seed))
            outputs, typical = kernel(inputs.tensors), trial.kind is Kind.TYPICAL
            tallies = judge(case, criterion, inputs, outputs, THREADS, with_residuals=noise.takes(trial))
            wrong = any(each.wrong for each in tallies.values())
            outcomes = noise.add(inputs, outputs, tallies, trial) if noise.takes(trial) and not wrong else {}
        if wrong:
            yield trial, "bound"
        yield from ((trial, each.excess.symptom) for each in outcomes.values() if each.excess)
        if typical and not wrong and noise.wants_another:
            waiting.insert(0, trial._replace(turn=trial.turn + 1))


def fails(case, kernel, seed=0, **options):
    return next(failures(case, kernel, seed, **options), None)


def stored(case, results):
    """Rounded once to each output's dtype."""
    outputs = {}
    for output in case.op.outputs:
        dtype, result = case.dtypes[output.name], np.asarray(results[output.name])
        if output.saturates and dtype.itemsize == 1:
            largest = format_of(dtype).largest if is_float(dtype) else 127
            result = np.clip(result, -largest - (not is_float(dtype)), largest)
        with np.errstate(all="ignore"):
            outputs[output.name] = np.array(result).astype(dtype)
    return outputs
