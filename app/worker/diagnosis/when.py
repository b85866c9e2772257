"""Which input values bring a fault out."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from app.worker.diagnosis.evidence import Evidence
from ops.blocks import chunks
from ops.dtypes import Array, widened
from ops.layout import Along

_LEAST = 6
_MOSTLY_WRONG = 0.8


def condition(evidence: Evidence, *, on_result: bool) -> str | None:
    """A test on one input, or on the result, that holds at every wrong element and at few right ones."""
    if not _LEAST <= evidence.count < evidence.wrong.size * _MOSTLY_WRONG:
        return None
    tensors = evidence.aligned_inputs | (
        {"the result": evidence.expected.value} if on_result and evidence.dtype == evidence.case.dtype else {}
    )
    tests = [
        (int(np.count_nonzero(holds)), text)
        for name, values in tensors.items()
        if values.dtype.kind != "b"
        for text, holds in _tests(name, values, values[evidence.wrong])
        if holds[evidence.wrong].all() and np.count_nonzero(holds) < holds.size * _MOSTLY_WRONG
    ]
    narrowest = min(tests, key=lambda test: test[0], default=None)
    return f"only where {narrowest[1]}" if narrowest and narrowest[0] * _MOSTLY_WRONG <= evidence.count else None


def _tests(name: str, values: Array, at_fault: Array) -> Iterator[tuple[str, Array]]:
    yield f"{name} is NaN", np.isnan(values)
    yield f"{name} is NaN or infinite", ~np.isfinite(values)
    yield f"{name} is 0", values == 0
    yield f"{name} is negative", values < 0
    yield f"{name} is positive", values > 0
    size, low, high = np.abs(values), at_fault.min(), at_fault.max()
    yield f"{name} is {low:.3g} or more", values >= low
    yield f"{name} is {high:.3g} or less", values <= high
    yield f"{name} is {np.abs(at_fault).min():.3g} or more in size", size >= np.abs(at_fault).min()
    yield f"{name} is {np.abs(at_fault).max():.3g} or less in size", size <= np.abs(at_fault).max()


def example(evidence: Evidence) -> str:
    """The worst element, and what went into it."""
    worst = evidence.worst[0]
    given = [f"{name} = {value if isinstance(value, int) else f'{value:.7g}'}" for name, value in worst.inputs.items()]
    behind = evidence.behind(tuple(worst.index))
    rows = [
        name
        for name, values in behind.items()
        if values.size > 1 and any(isinstance(dim, Along) for dim in evidence.case.layout[name])
    ]
    given += [f"{name} {_summary(behind[name])}" for name in rows]
    digits = next((each for each in (7, 10) if f"{worst.got:.{each}g}" != f"{worst.expected:.{each}g}"), 19)
    got, expected = (each if isinstance(each, int) else f"{each:.{digits}g}" for each in (worst.got, worst.expected))
    margin = f" ± {worst.bound:.2g}" if 0 < worst.bound < np.inf else ""
    text = f"at {worst.index} got {got}, expected {expected}{margin}"
    return f"{text}, for {', '.join(given)}" if given else text


def _summary(tensor: Array) -> str:
    low, high, specials = np.inf, -np.inf, Counter[str]()
    for (chunk,) in chunks(tensor):
        values = widened(chunk).astype(np.float64, copy=False)
        finite = values[np.isfinite(values)]
        low, high = finite.min(initial=low), finite.max(initial=high)
        found = {"NaN": np.isnan(values), "-Inf": values == -np.inf, "+Inf": values == np.inf}
        specials.update({name: np.count_nonzero(each) for name, each in found.items()})
    held = " and ".join(f"{count:,} {name}" for name, count in specials.items() if count)
    if low > high:
        return f"holding {held}"
    return " with ".join(filter(None, [f"from {low:.4g} to {high:.4g}", held]))
