"""A progress bar on a terminal, and a line for each case in a log."""

import shutil
import sys

from app.suites.expansion import Fields
from app.suites.reports import case_line

UNFINISHED = ("queued", "running")

_BAR_WIDTH = 24


class Progress:
    def __init__(self) -> None:
        self._terminal = sys.stdout.isatty()
        self._finished: set[str] = set()

    def show(self, run: Fields) -> None:
        for case in run["cases"]:
            if case["status"] in UNFINISHED or case["id"] in self._finished:
                continue
            self._finished.add(case["id"])
            if not self._terminal:
                print(f"[{len(self._finished):>{len(str(run['total']))}}/{run['total']}] {case_line(case)}")
        if self._terminal:
            bar = "#" * (_BAR_WIDTH * len(self._finished) // run["total"])
            self._redraw(f"[{bar:-<{_BAR_WIDTH}}] {len(self._finished):,}/{run['total']:,}  {run['summary']}")
        sys.stdout.flush()

    def close(self) -> None:
        if self._terminal:
            self._redraw("")

    def _redraw(self, text: str) -> None:
        # Padded, not erased with an escape code, which older Windows consoles print as it is.
        width = shutil.get_terminal_size().columns - 1
        print(text[:width].ljust(width), end="\r")
