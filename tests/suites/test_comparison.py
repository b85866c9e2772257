import pytest

from app.suites.comparison import KINDS, compare
from app.suites.reports import comparison_table


def run(status="passed", bound_used=0.2, median_ms=None, spread_ms=0.01, device="cpu"):
    timing = median_ms and {"median_ms": median_ms, "spread_ms": spread_ms}
    case = {"case": "k", "group": "g", "name": "n", "summary": "s", "device": device, "timing": timing}
    return {"id": "r", "cases": [case | {"status": status, "bound_used": bound_used}] if status else []}


@pytest.mark.parametrize(
    ("before", "after", "kinds", "regressed"),
    [
        (run(), run("failed"), ["newly_failing"], True),
        (run(None), run("failed"), ["newly_failing"], True),
        (run("failed", "Infinity"), run(), ["fixed"], False),
        (run("failed"), run("failed"), ["still_failing"], False),
        (run("failed"), run("error"), ["no_verdict"], False),
        (run(None), run(), ["added"], False),
        (run(), run(None), ["removed"], False),
        (run(), run(bound_used=0.35), [], False),
        (run(bound_used=0.01), run(bound_used=0.05), [], False),
        (run(median_ms=1), run(bound_used=0.9, median_ms=1.3), ["less_accurate", "slower"], True),
        (run(median_ms=1), run(median_ms=1.05), [], False),
        (run(median_ms=1), run(median_ms=1.3, spread_ms=0.2), [], False),
        (run(median_ms=1), run(median_ms=9, device="another"), [], False),
        (run(median_ms=1), run(median_ms=0.5), ["faster"], False),
    ],
)
def test_only_a_change_beyond_noise_is_listed(before, after, kinds, regressed):
    comparison = compare(before, after)
    assert ([kind for kind in KINDS if comparison[kind]], comparison["regressed"]) == (kinds, regressed)
    assert len(comparison_table(comparison).splitlines()) == len(kinds) + 1
