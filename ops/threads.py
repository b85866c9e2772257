"""Spreading blocks of work over threads. NumPy and the compiled loops release the GIL."""

import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ops.blocks import cuts

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_CHUNK = 1 << 19


class Threads:
    def __init__(self, count: int) -> None:
        self._helpers = count - 1
        self._pool = ThreadPoolExecutor(max(self._helpers, 1), "blocks")

    def map(self, work: Callable[[Item], Outcome], items: Sequence[Item], most: int | None = None) -> list[Outcome]:
        """Results in the items' order, so that no sum depends on the number of threads, of which it uses `most`."""
        if len(items) < 2 or (count := min(self._helpers, len(items) - 1, (most or len(items)) - 1)) < 1:
            return [work(item) for item in items]
        results: list[Any] = [None] * len(items)
        waiting = iter(list(enumerate(items)))

        def drain() -> None:
            for position, item in waiting:
                results[position] = work(item)

        helpers = [self._pool.submit(contextvars.copy_context().run, drain) for _ in range(count)]
        try:
            drain()
        finally:
            for helper in helpers:
                helper.result()
        return results

    def over(self, work: Callable[[slice], Outcome], size: int) -> list[Outcome]:
        """`work` on each chunk of a flat array."""
        return self.map(work, cuts(size, _CHUNK))
