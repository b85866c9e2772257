"""From the lines of what was sent to those of the caller's own files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

_REFERENCE, _CHECK_FAILED, _BASELINE_FAILED = "reference.py", "reference.check failed", "the baseline failed"
_FRAME = re.compile(r'^  File "([^"\n]*)", line (\d+)(.*\n(?:    .*\n)*)', re.MULTILINE)


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        path = Path(self.file)
        return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}, line {self.line}"


@dataclass
class Places:
    """Of a kernel, a reference or a baseline."""

    files: Mapping[str | None, Path] = field(default_factory=dict)
    """By their paths in the request, and under None the source's own."""
    lines: Mapping[int, Place] | None = None
    """Of a source that was generated."""

    def of(self, file: str | None, line: int | None) -> Place | None:
        if line is not None and file in self.files:
            return Place(str(self.files[file]), line)
        return self.lines.get(line) if self.lines and line and file is None else None

    def reworded(self, text: str, file: str | None, lines: list[int | None] | None = None) -> str:
        """A line with no file before it lies in `file`. If `lines` are given, others like that are left alone."""

        def mended(found: re.Match[str]) -> str:
            named, line = found[1] if found[1] in self.files else None, int(found[2])
            if not named and lines is not None and line not in lines:
                return found[0]
            place = self.of(named or file, line) or ("the generated call" if self.lines is not None else None)
            before = "" if named else found[0][: found.start(2) - found.start() - len("line ")]
            return f"{before}{place}" if place else found[0]

        return re.sub(r"(?:(?<![^\s(])([^\s(,]+),? )?\bline (\d+)", mended, text)


def relocate(result: dict[str, Any], places: Mapping[str, Places]) -> None:
    """`places` are by the request's fields."""
    kernel, reference, baseline = (places.get(each, Places()) for each in ("kernel", "reference", "baseline"))
    for at, finding in enumerate(result["findings"]):
        holder, file, lines = kernel, finding.get("file"), [finding["line"], finding["other_line"]]
        if file == _REFERENCE and _CHECK_FAILED in finding["message"]:
            holder, file = reference, None
        finding["message"] = holder.reworded(finding["message"], file, lines)
        if not at:
            result["summary"] = holder.reworded(result["summary"], file, lines)
        if holder.lines is not None or file in holder.files:
            own, other = (holder.of(file, each) for each in lines)
            finding |= {"file": own and own.file, "line": own and own.line, "other_line": other and other.line}
    result["notes"] = [baseline.reworded(each, None) if _BASELINE_FAILED in each else each for each in result["notes"]]
    if result["status"] == "error":
        result["summary"] = reference.reworded(result["summary"], None, [result["reference_line"]])
        if reference.lines is not None:
            result["reference_line"] = (own := reference.of(None, result["reference_line"])) and own.line

    def own_frame(found: re.Match[str]) -> str:
        """The frames of the service and of libraries would bury the caller's."""
        file = found[1].partition("/project/")[2]
        place = kernel.of(file if file in kernel.files else None, int(found[2])) if file else None
        return f'  File "{place.file}", line {place.line}{found[3]}' if place else ""

    if kernel.files or kernel.lines:
        result["stderr"] = _FRAME.sub(own_frame, result["stderr"])
        if result["build"]:
            result["build"]["log"] = _FRAME.sub(own_frame, result["build"]["log"])
