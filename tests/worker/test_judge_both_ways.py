"""For every op and dtype: honest evaluations of its reference pass the judge, and planted faults fail."""

import numpy as np
import pytest

import ops
from app.worker.judge import judge
from app.worker.standard import Standard
from app.worker.threads import Threads
from ops import Case, trials
from ops.bounds import Step
from ops.dtypes import format_of, is_float, widened
from ops.layout import Along

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = [Case.of(op, dtype=dtype, **op.example) for op in ops.catalogue() for dtype in op.dtypes]
FLOAT_CASES = [case for case in CASES if is_float(case.dtype)]
THREADS = Threads(1)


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
                result = np.cumsum(terms, -1, terms.dtype)[..., -1]
                result = np.expand_dims(result, options["axis"]) if options.get("keepdims") else result
            elif order and ufunc is np.matmul and plain[0].ndim == plain[1].ndim == 2:
                result = np.cumsum((plain[0][:, :, None] * plain[1])[:, ::order], 1)[:, -1]
            else:
                result = getattr(ufunc, method)(*plain, **options)
            result = np.asarray(result)
            return out[0] if out else (rounding(result) if result.dtype.kind == "f" else result).view(Emulated)

    return Emulated


def evaluate(case, inputs, working, array_type=np.ndarray):
    operands = [each.astype(working if is_float(each.dtype) else np.int64).view(array_type) for each in inputs.values()]
    results = case.op.evaluate(operands, case.attrs, [slice(0, size) for size in case.shapes[case.outputs[0]]])
    return stored(case, dict(zip(case.outputs, results, strict=True)))


def stored(case, results):
    return {name: np.array(result).astype(case.dtypes[name]) for name, result in results.items()}


def wrong_counts(case, kernel, seed=0):
    for trial in trials.plan(case):
        inputs = trials.draw(case, trial, seed)
        tallies = judge(case, Standard.of(case, None), inputs, kernel(inputs), THREADS)
        yield trial.name, sum(tally.wrong for tally in tallies.values())


def rounded_to(dtype):
    """Rounds to a dtype's digits, but keeps the working type's range, as intermediates may."""
    digits = format_of(dtype).digits

    def rounding(values):
        mantissa, exponent = np.frexp(values)
        return np.asarray(np.ldexp(np.rint(np.ldexp(mantissa, digits)), exponent - digits))

    return rounding


@each(FLOAT_CASES)
@pytest.mark.parametrize("seed", [0, 1])
def test_honest_evaluations_pass(case, seed):
    working = np.float64 if case.dtype == np.float64 else np.float32
    kernels = {
        "no rounding between steps, as with FMA": lambda inputs: stored(case, case.reference(inputs)),
        "pairwise sums": lambda inputs: evaluate(case, inputs, working),
        "sums in order": lambda inputs: evaluate(case, inputs, working, kernel_like(np.asarray, 1)),
        "sums backwards": lambda inputs: evaluate(case, inputs, working, kernel_like(np.asarray, -1)),
        "each step rounded": lambda inputs: evaluate(case, inputs, working, kernel_like(rounded_to(case.dtype))),
    }
    failures = {
        (how, trial) for how, kernel in kernels.items() for trial, wrong in wrong_counts(case, kernel, seed) if wrong
    }
    assert not failures


@each(CASES)
def test_one_element_just_past_its_bound_fails(case):
    inputs = trials.draw(case, trials.plan(case)[0], 0)
    for name, (value, bound) in case.expect(inputs).items():
        outputs = stored(case, case.reference(inputs))
        place = np.unravel_index(
            np.argmin(np.where(np.isfinite(value + bound), np.abs(np.abs(value) - 1), np.inf)), value.shape
        )
        dtype, limit = case.dtypes[name], value[place] + bound[place]
        past = np.array(limit).astype(dtype)
        while widened(past) <= limit:
            past = np.asarray(np.nextafter(past, np.array(np.inf, dtype)) if is_float(dtype) else past + 1)
        outputs[name][place] = past
        tally = judge(case, Standard.of(case, None), inputs, outputs, THREADS)[name]
        assert (tally.wrong, tally.worst) == (1, place)


@each([case for case in CASES if Step.SUM in case.steps])
def test_a_dropped_term_fails(case):
    def kernel(inputs):
        name = [name for name in case.inputs if any(isinstance(dim, Along) for dim in case.layout[name])][-1]
        shortened = inputs[name].copy()
        shortened[tuple(-1 if isinstance(dim, Along) else slice(None) for dim in case.layout[name])] = 0
        return stored(case, case.reference(inputs | {name: shortened}))

    assert any(wrong for _, wrong in wrong_counts(case, kernel))


@each([case for case in FLOAT_CASES if case.dtype != "bfloat16"])
def test_a_narrower_dtype_fails(case):
    narrower = {"float64": "float32", "float32": "float16", "float16": "bfloat16"}[case.dtype.name]

    def kernel(inputs):
        return stored(case, case.reference({name: tensor.astype(narrower) for name, tensor in inputs.items()}))

    assert any(wrong for _, wrong in wrong_counts(case, kernel))
