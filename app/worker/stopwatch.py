"""How long each stage of a job takes."""

import time
from collections import defaultdict


class _Stage:
    """One thread is in it at a time."""

    seconds = 0.0

    def __enter__(self) -> None:
        self._entered = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._entered


class Stopwatch:
    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._stages: defaultdict[str, _Stage] = defaultdict(_Stage)

    def stage(self, name: str) -> _Stage:
        return self._stages[name]

    def milliseconds(self) -> dict[str, float]:
        seconds = {name: stage.seconds for name, stage in self._stages.items()}
        return {
            name: round(each * 1000, 3)
            for name, each in (seconds | {"total": time.perf_counter() - self._started}).items()
        }
