"""The virtual GPU as host code sees it: memory that outlasts a launch, and streams."""

import ctypes
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from app.backends.runtimes.reports import tell
from app.sandbox.confine import libc
from app.sandbox.kernel_host import EMULATING
from app.virtual_gpu import Allocation, Fault, Module

DEFAULT_STREAM = 0
Event = Counter[int]
"""How much of each stream's work is known to be done by then."""


class _Pending(NamedTuple):
    number: int
    clock: Event
    """When it is done."""
    work: Callable[[], object]


class Streams:
    """They keep account of what a real GPU might not have finished yet.

    Work is done at once, unless it is `deferred`. Then it waits until the host does, and the latest goes first wherever
    no stream or event forbids that, so that a missing dependency spoils the result.
    """

    def __init__(self, *, deferred: bool = False) -> None:
        self.current = DEFAULT_STREAM
        """PyTorch's, for Python and C++ alike."""
        self.blocking: set[int] = set()
        """Those that wait for the default stream, and it for them, as CUDA's own do unless told otherwise."""
        self._deferred = deferred
        self._clocks: defaultdict[int, Event] = defaultdict(Counter)
        self._host: Event = Counter()
        self._latest: dict[int, tuple[str, int]] = {}
        self._pending: defaultdict[int, deque[_Pending]] = defaultdict(deque)
        self._queued = 0

    def queue(self, stream: int, what: str | None, work: Callable[[], object] | None = None) -> None:
        """`what` is None for work that nobody needs to wait for."""
        clock = self._clocks[stream] = self.record(stream) | self._host
        clock[stream] += 1
        if what:
            self._latest[stream] = what, clock[stream]
        self._queued += 1
        if work and self._deferred:
            self._pending[stream].append(_Pending(self._queued, clock.copy(), work))
        elif work:
            work()

    def record(self, stream: int) -> Event:
        others = self.blocking if stream == DEFAULT_STREAM else {DEFAULT_STREAM} if stream in self.blocking else ()
        event = self._clocks[stream].copy()
        for each in others:
            event |= self._clocks[each]
        return event

    def wait(self, stream: int, event: Event) -> None:
        self._clocks[stream] |= event

    def synchronise(self, event: Event | None = None) -> None:
        """The host waits for an event, or else for all streams."""
        self._host |= Counter({each: clock[each] for each, clock in self._clocks.items()}) if event is None else event
        while heads := {each: queue[0] for each, queue in self._pending.items() if queue}:
            ready = [
                (head.number, stream)
                for stream, head in heads.items()
                if head.clock[stream] <= self._host[stream]
                and all(head.clock[other] < heads[other].clock[other] for other in heads if other != stream)
            ]
            if not ready:
                return
            self._pending[max(ready)[1]].popleft().work()

    def left_behind(self) -> str | None:
        """The last work of a stream that neither the host nor the default stream has waited for."""
        done = self._host | self.record(DEFAULT_STREAM)
        return next((what for each, (what, tick) in self._latest.items() if tick > done[each]), None)


class VirtualDevice:
    """One serves a kernel's process."""

    def __init__(self, *, deferred: bool = False) -> None:
        self.streams = Streams(deferred=deferred)
        self.memory: list[Callable[[], Sequence[Allocation]]] = []
        """Each gives the live allocations of one allocator."""
        self.launched: Counter[tuple[str, str]] = Counter()
        """By language and name."""

    def allocations(self) -> list[Allocation]:
        return [each for allocator in self.memory for each in allocator()]

    def launch(
        self,
        language: str,
        module: Module,
        name: str,
        geometry: tuple[Sequence[int], Sequence[int], int],
        values: Sequence[bytes],
        stream: int,
        *,
        cooperative: bool = True,
    ) -> None:
        """`geometry` is the grid, the block and the bytes of dynamic shared memory."""

        def run() -> None:
            tell(EMULATING)
            try:
                module.launch(name, *geometry, values, self.allocations(), cooperative=cooperative)
            except Fault as fault:
                fault.args = fault.args if fault.line else (f"{plain_name(name)}: {fault}",)
                raise

        self.launched[language, plain_name(name)] += 1
        self.streams.queue(stream, plain_name(name), run)


@cache
def plain_name(symbol: str) -> str:
    """A C++ function's name, with its template's arguments and without its parameters."""
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (address := demangle(symbol.encode(), None, None, None)):
        return symbol
    signature = ctypes.string_at(address).decode(errors="replace").replace("(anonymous namespace)::", "")
    libc.free(ctypes.c_void_p(address))
    depth = 0
    for bracket in re.finditer(r"[<>(]", signature):
        if bracket[0] == "(" and not depth:
            return signature[: bracket.start()].removeprefix("void ")
        depth += {"<": 1, ">": -1, "(": 0}[bracket[0]]
    return signature
