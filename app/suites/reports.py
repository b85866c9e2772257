"""A suite's run, or a comparison, as plain text, JUnit XML and Markdown."""

import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from app.suites.comparison import KINDS
from app.suites.expansion import Fields
from kverify.report import printable, render

_MOST_DETAILED = 100
# By the outcomes that keep a suite from passing.
_JUNIT_TAGS = {"failed": "failure", "xpassed": "failure", "error": "error", "inconclusive": "error"}


def _outcome(case: Fields) -> str:
    """Its status, or in pytest's words `xfailed` or `xpassed`."""
    status = str(case["status"])
    return f"x{status}" if case.get("xfail") and status in ("passed", "failed") else status


def _diagnosis(case: Fields) -> str:
    expected = {"xpassed": "it passed, but was expected to fail", "xfailed": "it failed as expected"}.get(
        _outcome(case)
    )
    return f"{expected}: {case['xfail']}" if expected else str(case["summary"])


def shares(suite: Fields) -> dict[str, float | None]:
    """Of all the cases. `right_and_faster` is None if none was timed beside a baseline."""
    right = [case for case in suite["cases"] if case["passed"]]
    speedups = [float(speedup) for case in right if (speedup := (case["timing"] or {}).get("speedup")) is not None]
    total = len(suite["cases"]) or 1
    faster = sum(each > 1 for each in speedups) / total if speedups else None
    return {"right": len(right) / total, "right_and_faster": faster}


def _share_line(suite: Fields) -> str:
    total = len(suite["cases"])
    known = {name.replace("_", " "): share for name, share in shares(suite).items() if share is not None}
    return "; ".join(f"{name}: {share * total:,.0f} of {total:,} ({share:.1%})" for name, share in known.items())


def troubled(suite: Fields) -> list[Fields]:
    return [case for case in suite["cases"] if _outcome(case) in _JUNIT_TAGS]


def add_details(suite: Fields, whole_result: Callable[[str], Fields]) -> None:
    """The first cases that did not pass get their whole result."""
    for case in troubled(suite)[:_MOST_DETAILED]:
        case.update(whole_result(case["id"]))


def _line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


def case_line(case: Fields) -> str:
    speedup = (case["timing"] or {}).get("speedup")
    speed = f"  (speed-up {float(speedup):.3g})" if speedup is not None else ""
    return _line(f"{_outcome(case):<12}  {case['group']}: {case['name']}{speed}")


def table(suite: Fields) -> str:
    """Each line starts with a word of ours, so that a CI runner takes none for a command."""
    lines = []
    for case in troubled(suite):
        rows = [("diagnosis", _diagnosis(case)), *(("also", each["message"]) for each in case.get("findings", [])[1:])]
        if smallest := case.get("smallest_failing"):
            rows.append(("smallest", f"shape {smallest['shape']}"))
        rows += [(key, case[key]) for key in ("replay", "url") if case.get(key)]
        lines += ["", case_line(case), *(f"  {title:<10}  {_line(text)}" for title, text in rows)]
    lines += ["", _share_line(suite), _line(f"{suite['status'].upper()}  {suite['name']}: {suite['summary']}")]
    return "\n".join([*lines, *([suite["url"]] if suite.get("url") else [])])


def junit(suite: Fields) -> bytes:
    root = Element("testsuites", {"name": printable(suite["name"]), **_totals(suite["cases"])})
    groups: dict[str, list[Fields]] = {}
    for case in suite["cases"]:
        groups.setdefault(printable(case["group"]), []).append(case)
    for group, cases in groups.items():
        parent = SubElement(root, "testsuite", {"name": group, "timestamp": suite["created_at"][:19], **_totals(cases)})
        properties = SubElement(parent, "properties")
        for name, value in suite["labels"].items():
            SubElement(properties, "property", name=printable(name), value=printable(value))
        for case in cases:
            test = SubElement(parent, "testcase", classname=group, name=printable(case["name"]), time=_seconds([case]))
            if tag := _junit_tag(case):
                outcome = SubElement(test, tag, message=_line(_diagnosis(case)))
                if tag != "skipped":
                    outcome.set("type", case["finding"] or _outcome(case))
                    replay = f"\n\nreplay: {case['replay']}" if "replay" in case else ""
                    outcome.text = printable((render(case) if "findings" in case else case["summary"]) + replay)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _junit_tag(case: Fields) -> str | None:
    return None if _outcome(case) == "passed" else _JUNIT_TAGS.get(_outcome(case), "skipped")


def _totals(cases: list[Fields]) -> dict[str, str]:
    tags = [_junit_tag(case) for case in cases]
    counts = {"failures": tags.count("failure"), "errors": tags.count("error"), "skipped": tags.count("skipped")}
    return {"tests": str(len(cases)), **{name: str(count) for name, count in counts.items()}, "time": _seconds(cases)}


def _seconds(cases: list[Fields]) -> str:
    return f"{sum(case['total_ms'] or 0 for case in cases) / 1000:.3f}"


def _code(text: str) -> str:
    """A code span, in which Markdown, HTML, links and mentions all stay text."""
    text = _line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def markdown(suite: Fields, comparison: Fields | None = None) -> str:
    """Lists, not tables: a table would split a cell at a `|` in the user's text."""
    mark = "✅" if suite["passed"] else "❌"
    lines = [f"### {mark} kverify {_code(suite['name'])}: {suite['summary']}", "", _share_line(suite).capitalize(), ""]
    if suite["labels"]:
        lines += ["Labels: " + " ".join(_code(f"{name}={value}") for name, value in suite["labels"].items()), ""]
    cases = troubled(suite)
    for case in cases[:_MOST_DETAILED]:
        lines += [f"- **{_outcome(case)}** {_code(case['name'])}", f"  - Diagnosis: {_code(_diagnosis(case))}"]
        lines += [f"  - Replay: {_code(case['replay'])}"] if "replay" in case else []
    if len(cases) > _MOST_DETAILED:
        lines.append(f"- and {len(cases) - _MOST_DETAILED:,} more")
    if comparison:
        lines += ["", f"#### Since run {_code(comparison['base']['id'])}: {_tally(comparison)}", ""]
        changes = list(_changes(comparison))[:_MOST_DETAILED]
        lines += [f"- **{kind}** {_code(name)}: {_code(detail)}" for kind, name, detail in changes]
    return "\n".join(lines) + "\n"


def comparison_table(comparison: Fields) -> str:
    lines = [_line(f"{kind:<13}  {name}: {detail}") for kind, name, detail in _changes(comparison)]
    return "\n".join([*lines, _line(f"since run {comparison['base']['id']}: {_tally(comparison)}")])


def _tally(comparison: Fields) -> str:
    counts = [f"{len(comparison[kind]):,} {kind.replace('_', ' ')}" for kind in KINDS if comparison[kind]]
    return ", ".join([*counts, f"{comparison['unchanged']:,} unchanged"])


def _changes(comparison: Fields) -> Iterator[tuple[str, str, str]]:
    for kind in KINDS:
        for change in comparison[kind]:
            before, after = change["before"], change["after"]
            if kind == "less_accurate":
                detail = f"{before['bound_used'] or 0:.0%} -> {after['bound_used']:.0%} of the bound"
            elif kind in ("slower", "faster"):
                detail = f"{before['timing']['median_ms']:.4g} ms -> {after['timing']['median_ms']:.4g} ms"
            else:
                detail = after["summary"] if after else "not in this run"
            yield kind.replace("_", " "), change["name"], detail
