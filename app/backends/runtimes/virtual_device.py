"""The virtual GPU as host code sees it: memory that outlasts a launch, and streams.

Work is done at once, whatever its stream. Streams only keep account of what a real GPU might not have finished yet.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from app.backends.runtimes.reports import tell
from app.sandbox.kernel_host import EMULATING
from app.virtual_gpu import Allocation, Module

DEFAULT_STREAM = 0
Event = Counter[int]
"""How much of each stream's work is known to be done by then."""


class Streams:
    def __init__(self) -> None:
        self.current = DEFAULT_STREAM
        """PyTorch's, for Python and C++ alike."""
        self._clocks: defaultdict[int, Event] = defaultdict(Counter)
        self._host: Event = Counter()
        self._latest: dict[int, str] = {}

    def queue(self, stream: int, what: str) -> None:
        self._clocks[stream] |= self._host
        self._clocks[stream][stream] += 1
        self._latest[stream] = what

    def record(self, stream: int) -> Event:
        return self._clocks[stream].copy()

    def wait(self, stream: int, event: Event) -> None:
        self._clocks[stream] |= event

    def synchronise(self, event: Event | None = None) -> None:
        """The host waits for an event, or else for all streams."""
        self._host |= Counter({each: clock[each] for each, clock in self._clocks.items()}) if event is None else event

    def left_behind(self) -> str | None:
        """The last work of a stream that neither the host nor the default stream has waited for."""
        done = self._host | self._clocks[DEFAULT_STREAM]
        return next((what for each, what in self._latest.items() if self._clocks[each][each] > done[each]), None)


class VirtualDevice:
    """One serves a kernel's process."""

    def __init__(self) -> None:
        self.streams = Streams()
        self.memory: list[Callable[[], Sequence[Allocation]]] = []
        """Each gives the live allocations of one allocator."""
        self.launched: Counter[tuple[str, str]] = Counter()
        """By language and name."""

    def launch(
        self,
        language: str,
        module: Module,
        name: str,
        geometry: tuple[Sequence[int], Sequence[int], int],
        values: Sequence[bytes],
        stream: int,
    ) -> None:
        """`geometry` is the grid, the block and the bytes of dynamic shared memory."""
        tell(EMULATING)
        self.streams.queue(stream, name)
        self.launched[language, name] += 1
        module.launch(name, *geometry, values, [each for allocator in self.memory for each in allocator()])
