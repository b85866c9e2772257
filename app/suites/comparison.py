"""What changed between two runs of a suite."""

from typing import Any

from app.suites.expansion import Fields

KINDS = (
    "newly_failing",
    "fixed",
    "less_accurate",
    "slower",
    "faster",
    "still_failing",
    "no_verdict",
    "added",
    "removed",
)
_REGRESSIONS = ("newly_failing", "less_accurate", "slower")

# A changed source draws other inputs, which alone moves the largest error a little.
_ERROR_FACTOR, _ERROR_STEP = 2, 0.1
_TIME_FACTOR, _TIME_SPREADS, _TIME_STEP_MS = 1.1, 2, 0.005


def compare(base: Fields, head: Fields) -> Fields:
    """Each kind of change lists its cases, as they were `before` and are `after`."""
    earlier = {case["case"]: case for case in base["cases"]}
    pairs = [(earlier.pop(case["case"], None), case) for case in head["cases"]]
    changes: dict[str, list[Fields]] = {kind: [] for kind in KINDS}
    unchanged = 0
    for before, after in [*pairs, *((case, None) for case in earlier.values())]:
        kinds = _kinds(before, after)
        unchanged += not kinds
        identity = {key: (after or before or {})[key] for key in ("case", "group", "name")}
        for kind in kinds:
            changes[kind].append(identity | {"before": before, "after": after})
    return {
        "base": {key: value for key, value in base.items() if key != "cases"},
        "head": {key: value for key, value in head.items() if key != "cases"},
        "regressed": any(changes[kind] for kind in _REGRESSIONS),
        "unchanged": unchanged,
        **changes,
    }


def _kinds(before: Fields | None, after: Fields | None) -> list[str]:
    if after is None:
        return ["removed"]
    if after["status"] == "failed" and after.get("xfail") and before is None:
        return ["added"]
    if after["status"] == "failed":
        return ["still_failing" if before and before["status"] == "failed" else "newly_failing"]
    if after["status"] != "passed":
        return ["no_verdict"]
    if before is None:
        return ["added"]
    if before["status"] != "passed":
        return ["fixed" if before["status"] == "failed" else "added"]
    was, now = (float(case["bound_used"] or 0) for case in (before, after))
    comparable = before["timing"] and after["timing"] and before["device"] == after["device"]
    found = {
        "less_accurate": now > max(was * _ERROR_FACTOR, was + _ERROR_STEP),
        "slower": comparable and _is_slower(before["timing"], after["timing"]),
        "faster": comparable and _is_slower(after["timing"], before["timing"]),
    }
    return [kind for kind, holds in found.items() if holds]


def _is_slower(before: dict[str, Any], after: dict[str, Any]) -> bool:
    noise = max(_TIME_SPREADS * (before["spread_ms"] + after["spread_ms"]), _TIME_STEP_MS)
    return bool(after["median_ms"] > max(before["median_ms"] * _TIME_FACTOR, before["median_ms"] + noise))
