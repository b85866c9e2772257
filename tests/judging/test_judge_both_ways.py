"""For every op and dtype: honest evaluations of its reference pass the judge, and planted faults fail."""

import itertools
import os
from functools import partial

import numpy as np
import pytest

import ops
from ops import Case, trials
from ops.bounds import Step
from ops.dtypes import as_operand, format_of, is_float, widened
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, TrialInputs
from ops.judging.noise_outcome import Symptom
from ops.judging.noise_trials import NoiseTrials
from ops.layout import Along
from ops.trials.plan import Kind
from tests.judging.verdicts import THREADS, fails, failures, stored

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = [Case.of(op, dtype=dtype, **op.example) for op in ops.catalogue() for dtype in op.dtypes]
FLOAT_CASES = [case for case in CASES if is_float(case.dtype)]
SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))


def remembering():
    kept = {}
    return lambda key, compute: kept.get(repr(key)) or kept.setdefault(repr(key), compute())


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case.op.name}-{case.dtype}")


def kernel_like(rounding, order=None):
    """An array type that computes in its own dtype, rounds each step as told, and adds in the given order."""

    class Emulated(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *operands, out=None, **options):
            plain = [np.asarray(each) if isinstance(each, np.ndarray) else each for each in operands]
            if out:
                options["out"] = tuple(np.asarray(each) for each in out)
            if order and ufunc is np.add and method == "reduce" and isinstance(options.get("axis"), int):
                terms = np.moveaxis(plain[0], options["axis"], -1)[..., ::order]
                result = np.cumsum(terms, -1)[..., -1]
                result = np.expand_dims(result, options["axis"]) if options.get("keepdims") else result
            elif order and ufunc is np.matmul and plain[0].ndim == plain[1].ndim == 2 and plain[0].dtype.kind == "f":
                result = np.cumsum((plain[0][:, :, None] * plain[1])[:, ::order], 1)[:, -1]
            else:
                result = getattr(ufunc, method)(*plain, **options)
            if method == "at":
                return None
            result = np.asarray(result)
            return out[0] if out else (rounding(result) if result.dtype.kind == "f" else result).view(Emulated)

    return Emulated


def evaluate(case, working, array_type, inputs):
    operands = [
        (each.astype(working) if is_float(each.dtype) else as_operand(each)).view(array_type)
        for each in inputs.values()
    ]
    results = case.op.evaluate(operands, case.attrs, [slice(0, size) for size in case.shapes[case.outputs[0]]])
    return stored(case, dict(zip(case.outputs, results, strict=True)))


def rounded_to(dtype):
    """Rounds to a dtype's digits, but keeps the working type's range, as intermediates may."""
    digits = format_of(dtype).digits

    def rounding(values):
        mantissa, exponent = np.frexp(values)
        return np.asarray(np.ldexp(np.rint(np.ldexp(mantissa, digits)), exponent - digits))

    return rounding


# With every step rounded these err 5 to 14 times more than in float32: two long sums cancel, or a level is missed.
NEED_FLOAT32 = ("triplet_loss", "fake_quant_with_min_max_vars_per_channel")


@each(FLOAT_CASES)
def test_honest_evaluations_pass(case):
    working = np.float64 if case.dtype == np.float64 else np.float32
    types = {"pairwise sums": np.ndarray}
    if Step.SUM in case.steps:
        types |= {"sums in order": kernel_like(np.asarray, 1), "sums backwards": kernel_like(np.asarray, -1)}
    if case.dtype.itemsize == 2 and case.arithmetic().step.name == case.dtype.name:
        types["each step rounded"] = kernel_like(rounded_to(case.dtype))
    kernels = {how: partial(evaluate, case, working, each) for how, each in types.items()}
    kernels["no rounding between steps, as with FMA"] = lambda inputs: stored(case, case.reference(inputs))
    criterion, found = Criterion.of(case), set()
    for seed, trial in itertools.product(SEEDS, trials.plan(case)):
        inputs = TrialInputs(trials.draw(case, trial, seed), memo=remembering())
        for how, kernel in kernels.items():
            tallies = judge(case, criterion, inputs, kernel(inputs.tensors), THREADS)
            found |= {(how, trial.name, name) for name, tally in tallies.items() if tally.wrong}
    for seed, (how, kernel) in itertools.product(SEEDS, kernels.items()):
        found |= {(how, why) for _, why in failures(case, kernel, seed, [Kind.TYPICAL])}
    assert found <= ({("each step rounded", Symptom.HARMFUL_STEPS)} if case.op.name in NEED_FLOAT32 else set())


@each([case for case in FLOAT_CASES if case.dtype.itemsize == 2])
def test_float32_inside_passes_as_strict(case):
    assert not fails(case, partial(evaluate, case, np.float32, np.ndarray), strict=True)


@each(CASES)
def test_the_example_is_conclusive_and_zeros_fail(case):
    zeros = {name: np.zeros(case.shapes[name], case.dtypes[name]) for name in case.outputs}
    criterion, unproven, unrefuted = Criterion.of(case), set(case.outputs), set(case.outputs)
    noise, ordinary = NoiseTrials(case, criterion, requested=False), []
    for trial in trials.plan(case):
        inputs = TrialInputs(trials.draw(case, trial, 0), memo=remembering())
        outputs = stored(case, case.reference(inputs.tensors))
        right = judge(case, criterion, inputs, outputs, THREADS, with_residuals=True)
        assert not any(tally.wrong for tally in right.values())
        if trial.kind is Kind.TYPICAL:
            unproven -= {name for name, outcome in noise.add(inputs, outputs, right, trial).items() if outcome.decisive}
        if trial.kind.can_prove:
            ordinary.append(right)
            unproven -= {name for name, tally in right.items() if tally.decisive}
        unrefuted -= {name for name, tally in judge(case, criterion, inputs, zeros, THREADS).items() if tally.wrong}
        if not unproven and not unrefuted:
            break
    # Such as isnan's, which is false for every number.
    unproven -= {name for name in case.outputs if all(each[name].all_zero for each in ordinary)}
    assert (unproven, unrefuted) == (set(), set())


@each(CASES)
def test_one_element_just_past_its_bound_fails(case):
    inputs = trials.draw(case, trials.plan(case)[0], 0)
    for name, (value, bound) in case.expect(inputs).items():
        outputs = stored(case, case.reference(inputs))
        place = np.unravel_index(
            np.argmin(np.where(np.isfinite(value + bound), np.abs(np.abs(value) - 1) + bound, np.inf)), value.shape
        )
        dtype, limit = case.dtypes[name], value[place] + bound[place]
        if is_float(dtype):
            past = np.array(limit).astype(dtype)
            while widened(past) <= limit:
                past = np.asarray(np.nextafter(past, np.array(np.inf, dtype)))
        else:
            past = (
                not value[place] if dtype.kind == "b" else np.array(value[place] + int(bound[place]) + 1).astype(dtype)
            )
        outputs[name][place] = past
        tally = judge(case, Criterion.of(case), TrialInputs(inputs), outputs, THREADS)[name]
        assert (tally.wrong, tally.worst) == (1, place)


def summed_input(case):
    floats_or_main = [each.name for each in case.op.inputs if not each.is_index and each.dtype != "bool"]
    return [name for name in floats_or_main if any(isinstance(dim, Along) for dim in case.layout[name])][-1:]


@each([case for case in CASES if Step.SUM in case.steps and summed_input(case)])
def test_a_dropped_term_fails(case):
    def kernel(inputs):
        (name,) = summed_input(case)
        shortened = inputs[name].copy()
        shortened[tuple(-1 if isinstance(dim, Along) else slice(None) for dim in case.layout[name])] = 0
        return stored(case, case.reference(inputs | {name: shortened}))

    assert fails(case, kernel)


NARROWER = {"float64": "float32", "float32": "float16", "float16": "bfloat16"}


def keeps_digits(case):
    """Truth values, signs, levels and constants need not show the digits that an input has lost."""
    few_values = case.op.name in ("fill", "sign", "fake_quant_with_min_max_args")
    has_digits = any(case.dtypes[name] == case.dtype for name in case.inputs)
    return case.dtypes[case.outputs[0]] == case.dtype and has_digits and not few_values


@each([case for case in FLOAT_CASES if case.dtype.name in NARROWER and keeps_digits(case)])
def test_a_narrower_dtype_fails(case):
    def kernel(inputs):
        narrower = NARROWER[case.dtype.name]
        narrowed = {name: tensor.astype(narrower) for name, tensor in inputs.items() if is_float(tensor.dtype)}
        return stored(case, case.reference(inputs | narrowed))

    assert fails(case, kernel)
