"""Wrong kernels made from the references themselves: each has one fault, in one of its NumPy calls."""

import itertools

import numpy as np

from ops import trials
from ops.dtypes import as_operand
from tests.judging.verdicts import stored

KINDS = ("constant", "index", "term")


def _constant(ufunc, method, operands):
    """5% off, as a mistyped digit or n - 1 for n = 20 is."""
    scalars = [at for at, each in enumerate(operands) if np.ndim(each) == 0 and not isinstance(each, bool | np.bool)]
    if method == "__call__" and scalars and 0 < abs(operands[scalars[0]]) < np.inf and _has_floats(operands):
        return [each * 1.05 if at == scalars[0] else each for at, each in enumerate(operands)]
    return None


def _index(ufunc, method, operands):
    """The last element of each row is read from one place before it."""
    first = operands[0]
    if np.ndim(first) and first.shape[-1] > 1:
        return [np.concatenate([first[..., :-1], first[..., -2:-1]], -1), *operands[1:]]
    return None


def _term(ufunc, method, operands):
    """The second term of an addition is lost, or the last of a sum."""
    if ufunc in (np.add, np.subtract) and method == "__call__" and _has_floats(operands):
        return [operands[0], np.zeros_like(operands[1])]
    if (
        (ufunc is np.matmul or (ufunc is np.add and method in ("reduce", "accumulate")))
        and np.size(operands[0])
        and np.ndim(operands[0])
    ):
        shortened = operands[0].copy()
        shortened[..., -1] = 0
        return [shortened, *operands[1:]]
    return None


def _has_floats(operands):
    return any(np.ndim(each) and each.dtype.kind == "f" for each in operands)


def mutant(case, kind, site):
    """A function of the inputs, in float64. With `site=None` it is right. Its `sites` counts the places for a fault."""
    mutate = {"constant": _constant, "index": _index, "term": _term}[kind]

    def followed(result):
        return result.view(Followed) if isinstance(result, np.ndarray) else result

    class Followed(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *operands, out=None, **options):
            plain = [np.asarray(each) if isinstance(each, np.ndarray) else each for each in operands]
            if method != "at" and (changed := mutate(ufunc, method, plain)) is not None:
                plain = changed if kernel.sites == site else plain
                kernel.sites += 1
            result = getattr(ufunc, method)(*plain, **options, **({"out": np.asarray(out[0])} if out else {}))
            return out[0] if out else followed(result)

        def __array_function__(self, *call):
            return followed(super().__array_function__(*call))

    def kernel(inputs):
        kernel.sites = 0
        operands = [np.array(as_operand(each)).view(Followed) for each in inputs.values()]
        results = case.op.evaluate(operands, case.attrs, [slice(0, size) for size in case.shapes[case.outputs[0]]])
        return {name: np.asarray(each) for name, each in zip(case.outputs, results, strict=True)}

    return kernel


def mutants(case):
    """Each with its kind, and whether it gives another result than the reference does, in the output's dtype.

    That is told on other inputs than the verdict gets, so a fault that only they reach counts as missed.
    """
    probes = [trials.draw(case, trial, seed) for seed in (101, 102) for trial in trials.plan(case) if not trial.turn]
    for kind in KINDS:
        right = mutant(case, kind, None)
        truths = [stored(case, right(each)) for each in probes]
        for site in range(right.sites):
            wrong = mutant(case, kind, site)

            def kernel(inputs, wrong=wrong):
                return stored(case, wrong(inputs))

            pairs = itertools.chain.from_iterable(
                zip(kernel(inputs).values(), truth.values(), strict=True)
                for inputs, truth in zip(probes, truths, strict=True)
            )
            yield kind, kernel, any(_differ(*pair) for pair in pairs)


def _differ(first, second):
    return not np.array_equal(first.astype(np.float64), second.astype(np.float64), equal_nan=True)
