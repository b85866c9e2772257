"""Constant factors that have a name."""

import itertools
import math

from ops import Case
from ops.bounds import Step
from ops.layout import Along


def named(case: Case) -> dict[str, float]:
    """By how each is written, the likeliest first."""
    found = {}
    for n in _counts(case):
        ratios = {"n / (n - 1)": n / (n - 1), "(n - 1) / n": (n - 1) / n, "n / (n + 1)": n / (n + 1)}
        ratios |= {f"sqrt({formula})": math.sqrt(ratio) for formula, ratio in ratios.items()}
        sizes = {"n": n, "1 / n": 1 / n, "sqrt(n)": math.sqrt(n), "1 / sqrt(n)": 1 / math.sqrt(n)}
        for formula, value in (ratios | sizes).items():
            hint = " (is a divisor off by one?)" if formula in ratios else ""
            found[f"{shown(value)} = {formula} for n = {n:,}{hint}"] = value
    constants = {"ln 2": math.log(2), "log2 e": 1 / math.log(2), "sqrt(2)": math.sqrt(2), "sqrt(1 / 2)": math.sqrt(0.5)}
    return found | {f"{shown(value)} = {formula}": value for formula, value in constants.items()}


def shown(factor: float) -> str:
    return f"1 {'+' if factor > 1 else '-'} {abs(factor - 1):.2g}" if 0 < abs(factor - 1) < 1e-4 else f"{factor:.6g}"


def _counts(case: Case) -> list[int]:
    """How many elements the op may be averaging over. Small numbers would name any simple fraction."""
    shape = case.shapes[case.inputs[0]]
    sample = math.prod(shape[1:])
    counts = [sample // each for each in case.attrs.values() if type(each) is int and each > 1 and sample % each == 0]
    for name in case.inputs:
        rows = [dim.size for dim in case.layout[name] if isinstance(dim, Along)]
        counts += [math.prod(rows), *rows]
    if Step.SUM in case.steps:
        counts += [math.prod(shape[start:stop]) for start, stop in itertools.combinations(range(len(shape) + 1), 2)]
    return [each for each in dict.fromkeys(counts) if each > 4]
