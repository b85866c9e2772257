"""A suite's run, or a comparison, as plain text, JUnit XML and Markdown."""

import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kverify.report import printable, render
from app.suites.comparison import KINDS
from app.suites.expansion import Fields

_MOST_DETAILED = 100
_TROUBLE = ("failed", "error", "inconclusive")
_JUNIT_TAGS = {"failed": "failure", "error": "error", "inconclusive": "error"}


def troubled(suite: Fields) -> list[Fields]:
    return [case for case in suite["cases"] if case["status"] in _TROUBLE]


def add_details(suite: Fields, whole_result: Callable[[str], Fields]) -> None:
    """The first cases that did not pass get their whole result."""
    for case in troubled(suite)[:_MOST_DETAILED]:
        case.update(whole_result(case["id"]))


def _line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


def case_line(case: Fields) -> str:
    return _line(f"{case['status']:<12}  {case['group']}: {case['name']}")


def table(suite: Fields) -> str:
    """Each line starts with a word of ours, so that a CI runner takes none for a command."""
    lines = []
    for case in troubled(suite):
        rows = [("diagnosis", case["summary"]), *(("also", each["message"]) for each in case.get("findings", [])[1:])]
        if smallest := case.get("smallest_failing"):
            rows.append(("smallest", f"shape {smallest['shape']}"))
        rows += [(key, case[key]) for key in ("replay", "url") if case.get(key)]
        lines += ["", case_line(case), *(f"  {title:<10}  {_line(text)}" for title, text in rows)]
    lines += ["", _line(f"{suite['status'].upper()}  {suite['name']}: {suite['summary']}")]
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
                outcome = SubElement(test, tag, message=_line(case["summary"]))
                if tag != "skipped":
                    outcome.set("type", case["finding"] or case["status"])
                    replay = f"\n\nreplay: {case['replay']}" if "replay" in case else ""
                    outcome.text = printable((render(case) if "findings" in case else case["summary"]) + replay)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _junit_tag(case: Fields) -> str | None:
    return None if case["passed"] else _JUNIT_TAGS.get(case["status"], "skipped")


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
    lines = [f"### {mark} kverify {_code(suite['name'])}: {suite['summary']}", ""]
    if suite["labels"]:
        lines += ["Labels: " + " ".join(_code(f"{name}={value}") for name, value in suite["labels"].items()), ""]
    cases = troubled(suite)
    for case in cases[:_MOST_DETAILED]:
        lines += [f"- **{case['status']}** {_code(case['name'])}", f"  - Diagnosis: {_code(case['summary'])}"]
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
