"""A result as text for a terminal."""

import math
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

_LOG_LINES = 30
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """A kernel's output must not be able to steer the terminal, or to break an XML file."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def render(result: dict[str, Any]) -> str:
    return printable("\n".join(_lines(result)))


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield f"{result['status'].upper()}  {result['op']} {result['dtype']} {result['shape']}"
    yield f"  {result['summary']}"
    for finding in result["findings"][1:]:
        yield f"  also {finding['kind']}: {finding['message']}"
    for finding in result["findings"]:
        if finding.get("file") and PurePath(finding["file"]).name not in finding["message"]:
            line = f", line {finding['line']}" if finding["line"] else ""
            yield f"  {finding['kind']} in {finding['file']}{line}"
    if smallest := result["smallest_failing"]:
        yield f"  smallest failing shape: {smallest['shape']}"
    for note in result["notes"]:
        yield f"  note: {note}"
    yield from _extent(result)
    if timing := result.get("timing"):
        yield f"  time: {_speed(timing)}, over {timing['launches']} launches ({timing['clock']})"
        if timing.get("speedup") is not None:
            yield f"  speed-up: {float(timing['speedup']):.3g}, over a baseline of {timing['baseline_ms']:.4g} ms"
        if timing.get("disturbed"):
            yield "  note: other jobs ran while it was timed"
    if tuning := result.get("tuning"):
        yield from _tuning(tuning)
    measured = {name: tensor for name, tensor in result["tensors"].items() if tensor["min"] is not None}
    if measured:
        yield ""
        yield from _table(measured)
    logs = {"compiler": (result["build"] or {}).get("log", ""), "stdout": result["stdout"], "stderr": result["stderr"]}
    for name, log in logs.items():
        if lines := log.strip().splitlines():
            yield f"\n  {name}:"
            yield from (f"  | {line}" for line in lines[:_LOG_LINES])
    yield f"\n  seed {result['seed']}, {result['timings_ms'].get('total', 0):.0f} ms, sandbox {result['sandbox']}"


def _extent(result: dict[str, Any]) -> Iterator[str]:
    """What ran, and what was left out. A result from an earlier version has none of this."""
    if sizes := result.get("sizes"):
        yield f"  sizes: {', '.join(f'{name} = {size}' for name, size in sizes.items())}"
    if activity := result.get("activity"):
        for each in activity["launches"]:
            configs = f", verified in {len(each['configs'])} autotune configs" if each["configs"] else ""
            yield f"  launched: {_times(each['name'], each['count'])} ({each['language']}{configs})"
        if not activity["launches"]:
            yield "  launched: no kernel of its own"
        if ops := activity["torch_ops"]:
            yield f"  PyTorch ops: {', '.join(map(_times, ops, ops.values()))}"
    for each in result.get("untried", ()):
        yield f"  not tried: {each['what']} (see `{each['field']}`)"
    for each in result.get("unchecked", ()):
        yield f"  not checked on this device: {each}"


def _times(name: str, count: int) -> str:
    return name if count == 1 else f"{name} x {count:,}"


def _speed(timing: dict[str, Any]) -> str:
    return f"{timing['median_ms']:.4g} ms (spread {timing['spread_ms']:.2g}), {float(timing['gb_per_s']):.3g} GB/s"


def _defines(choice: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in choice["defines"].items())


def _tuning(tuning: dict[str, Any]) -> Iterator[str]:
    best = f"; best: {_defines(tuning['best'])}" if tuning["best"] else ""
    yield f"\n  tried {len(tuning['candidates'])} of {tuning['combinations']} combinations{best}"
    for each in sorted(tuning["candidates"], key=lambda each: (each["timing"] or {}).get("median_ms", math.inf)):
        yield f"  {each['status']}  {_defines(each)}  {_speed(each['timing']) if each['timing'] else each['summary']}"


def _table(tensors: dict[str, Any]) -> Iterator[str]:
    rows = [["tensor", "min", "max", "mean", "std", "max error", "of bound", "vs rounded"]]
    for name, tensor in tensors.items():
        errors = tensor["errors"] or {}
        numbers = [
            *(tensor[each] for each in ("min", "max", "mean", "std")),
            errors.get("max_abs"),
            errors.get("bound_used"),
            errors.get("vs_rounded"),
        ]
        rows.append([name, *("" if each is None else f"{float(each):.4g}" for each in numbers)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
