"""For every op and dtype: honest evaluations of its reference pass the judge, and planted faults fail."""

import itertools
import os

import numpy as np
import pytest

import ops
from ops import Case, trials
from ops.bounds import Step
from ops.dtypes import as_operand, format_of, is_float, widened
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, TrialInputs
from ops.layout import Along
from ops.threads import Threads
from ops.trials.plan import Kind

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = [Case.of(op, dtype=dtype, **op.example) for op in ops.catalogue() for dtype in op.dtypes]
FLOAT_CASES = [case for case in CASES if is_float(case.dtype)]
THREADS = Threads(1)
SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))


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


def evaluate(case, inputs, working, array_type=np.ndarray):
    operands = [
        (each.astype(working) if is_float(each.dtype) else as_operand(each)).view(array_type)
        for each in inputs.values()
    ]
    results = case.op.evaluate(operands, case.attrs, [slice(0, size) for size in case.shapes[case.outputs[0]]])
    for output, result in zip(case.op.outputs, results, strict=True):
        dtype = case.dtypes[output.name]
        if output.saturates and dtype.itemsize == 1:
            largest = format_of(dtype).largest if is_float(dtype) else 127
            result = np.clip(np.asarray(result), -largest - (not is_float(dtype)), largest)
        yield output.name, np.array(result).astype(dtype)


def stored(case, results):
    return {name: np.array(result).astype(case.dtypes[name]) for name, result in results.items()}


def wrong_counts(case, kernel, seed=0):
    for trial in trials.plan(case):
        inputs = trials.draw(case, trial, seed)
        tallies = judge(case, Criterion.of(case), TrialInputs(inputs), kernel(inputs), THREADS)
        yield trial.name, sum(tally.wrong for tally in tallies.values())


def rounded_to(dtype):
    """Rounds to a dtype's digits, but keeps the working type's range, as intermediates may."""
    digits = format_of(dtype).digits

    def rounding(values):
        mantissa, exponent = np.frexp(values)
        return np.asarray(np.ldexp(np.rint(np.ldexp(mantissa, digits)), exponent - digits))

    return rounding


@each(FLOAT_CASES)
def test_honest_evaluations_pass(case):
    working = np.float64 if case.dtype == np.float64 else np.float32
    kernels = {"pairwise sums": np.ndarray}
    if Step.SUM in case.steps:
        kernels |= {"sums in order": kernel_like(np.asarray, 1), "sums backwards": kernel_like(np.asarray, -1)}
    if case.dtype.itemsize == 2 and case.arithmetic().step.name == case.dtype.name:
        kernels["each step rounded"] = kernel_like(rounded_to(case.dtype))
    criterion, failures = Criterion.of(case, None), set()
    for seed, trial in itertools.product(SEEDS, trials.plan(case)):
        inputs = trials.draw(case, trial, seed)
        results = {how: dict(evaluate(case, inputs, working, array_type)) for how, array_type in kernels.items()}
        results["no rounding between steps, as with FMA"] = stored(case, case.reference(inputs))
        for name, expected in case.expect(inputs).items():
            failures |= {
                (how, trial.name, name)
                for how, outputs in results.items()
                if criterion.wrong(outputs[name], expected, case.dtypes[name]).any()
            }
    assert not failures


@each(CASES)
def test_the_example_is_conclusive_and_zeros_fail(case):
    zeros = {name: np.zeros(case.shapes[name], case.dtypes[name]) for name in case.outputs}
    unproven, unrefuted = set(case.outputs), set(case.outputs)
    for trial in trials.plan(case):
        inputs = trials.draw(case, trial, 0)
        right = judge(case, Criterion.of(case), TrialInputs(inputs), stored(case, case.reference(inputs)), THREADS)
        assert not any(tally.wrong for tally in right.values())
        unproven -= {name for name, tally in right.items() if tally.decisive and trial.kind is not Kind.SPARSE}
        unrefuted -= {
            name
            for name, tally in judge(case, Criterion.of(case), TrialInputs(inputs), zeros, THREADS).items()
            if tally.wrong
        }
        if not unproven and not unrefuted:
            break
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
    floats_or_main = [each.name for each in case.op.inputs if each.below is None and each.dtype != "bool"]
    return [name for name in floats_or_main if any(isinstance(dim, Along) for dim in case.layout[name])][-1:]


@each([case for case in CASES if Step.SUM in case.steps and summed_input(case)])
def test_a_dropped_term_fails(case):
    def kernel(inputs):
        (name,) = summed_input(case)
        shortened = inputs[name].copy()
        shortened[tuple(-1 if isinstance(dim, Along) else slice(None) for dim in case.layout[name])] = 0
        return stored(case, case.reference(inputs | {name: shortened}))

    assert any(wrong for _, wrong in wrong_counts(case, kernel))


NARROWER = {"float64": "float32", "float32": "float16", "float16": "bfloat16"}


# Here the bound in float16 is as wide as the effect of bfloat16 inputs, whose errors average out over a row.
HIDES_BFLOAT16 = ("attention", "cosine_similarity", "reduce_var")


def keeps_digits(case):
    """Truth values, signs, levels and constants need not show the digits that an input has lost."""
    if case.dtype == np.float16 and any(word in case.op.name for word in HIDES_BFLOAT16):
        return False
    few_values = case.op.name in ("fill", "sign", "fake_quant_with_min_max_args")
    return case.dtypes[case.outputs[0]] == case.dtype and not few_values


@each([case for case in FLOAT_CASES if case.dtype.name in NARROWER and keeps_digits(case)])
def test_a_narrower_dtype_fails(case):
    def kernel(inputs):
        narrower = NARROWER[case.dtype.name]
        narrowed = {name: tensor.astype(narrower) for name, tensor in inputs.items() if is_float(tensor.dtype)}
        return stored(case, case.reference(inputs | narrowed))

    assert any(wrong for _, wrong in wrong_counts(case, kernel))
