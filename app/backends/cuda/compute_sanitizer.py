"""Running a kernel under NVIDIA's compute-sanitizer, and reading its reports."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from app.backends.base import SanitizerReport
from app.sandbox.jail import Needs

# Without padding, an access past one tensor may land in the next allocation, which is no error.
_OPTIONS = {"compute-sanitizer memcheck": ("--padding", "65536"), "compute-sanitizer racecheck": ()}
RUNS = tuple(_OPTIONS)

_ERROR = re.compile(
    r"^=+ (?P<message>Invalid __\w+__ (?P<access>read|write|atomic) of size \d+.*|(?:Error|Warning): Race reported.*)",
    re.MULTILINE,
)
_SAID = re.compile(r"^========= +(?!COMPUTE-SANITIZER)(\S.*)", re.MULTILINE)
_CLEAN = re.compile(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards.*")


def program() -> str | None:
    return shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")


def wrapped(needs: Needs, run: str) -> Needs:
    tool = Path(program() or "").resolve()
    started = (tool.parents[1], sys.prefix, sys.base_prefix, Path(__file__).parents[2])
    wrapper = (str(tool), "--tool", run.split()[-1], "--print-limit", "3", *_OPTIONS[run])
    return replace(needs, readable=(*needs.readable, *map(str, started)), wrapper=wrapper)


def report(output: str, source_file: str) -> SanitizerReport | None:
    error = _ERROR.search(output)
    if error is None:
        return None
    line = re.search(rf"{re.escape(source_file)}:(\d+)", output[error.start() :])
    race = error["access"] is None
    outside = not race and "is misaligned" not in output
    message = "a race in shared memory (is a barrier missing?)" if race else error["message"]
    return SanitizerReport(outside, message, int(line[1]) if line else None, None, error["access"], race)


def objection(output: str) -> str | None:
    """Why a run that reported no fault is no pass all the same. The tool carries on when it can't track a launch."""
    said = _SAID.findall(output)
    return next((each for each in said if not _CLEAN.fullmatch(each)), None) if said else "it gave no summary"
