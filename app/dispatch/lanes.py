"""The order in which queued jobs start."""

import time
from collections import OrderedDict, deque
from collections.abc import Hashable, Sequence

from app.dispatch.dispatcher import BuildTicket, Ticket

# A worker does not say when its build is done. After this long it is, or else waiting for it no longer pays.
_BUILD_WAIT_S = 2.0


class Lanes:
    """A lane for each suite and one for single jobs. They take turns. The caller does the locking."""

    def __init__(self) -> None:
        self._lanes: OrderedDict[str | None, deque[Ticket]] = OrderedDict()
        self._builders: dict[Ticket | BuildTicket, float | None] = {}
        """The first case of each build in a suite, and builds that went ahead of theirs, with when each started."""
        self._builder_of: dict[Ticket | BuildTicket, Ticket | BuildTicket] = {}

    def lengths(self) -> tuple[int, int]:
        """Of the single jobs' lane, and of all others."""
        alone = len(self._lanes.get(None, ()))
        return alone, sum(map(len, self._lanes.values())) - alone

    def of_suite(self, suite: str) -> list[Ticket]:
        return list(self._lanes.get(suite, ()))

    def add(self, tickets: Sequence[Ticket]) -> None:
        """The cases that have to build go first, so that the others find their builds cached."""
        builders: dict[Hashable, Ticket] = {}
        for ticket in tickets:
            if ticket.suite:
                builder = builders.setdefault((ticket.suite, ticket.build), ticket)
                self._builders[builder] = None
                if builder is not ticket:
                    self._builder_of[ticket] = builder
                elif ticket.built_ahead:
                    self._builder_of[ticket] = ticket.built_ahead
        for ticket in sorted(tickets, key=lambda each: each in self._builder_of):
            self._lanes.setdefault(ticket.suite, deque()).append(ticket)

    def put_back(self, ticket: Ticket) -> None:
        self._lanes.setdefault(ticket.suite, deque()).appendleft(ticket)

    def upcoming(self) -> Ticket | None:
        return next((lane[0] for lane in self._lanes.values() if not self._awaits_build(lane[0])), None)

    def start(self, ticket: Ticket) -> None:
        self._lanes.move_to_end(ticket.suite)
        self._unqueue(ticket)
        if ticket in self._builders:
            self.note_build(ticket)

    def note_build(self, ticket: Ticket | BuildTicket) -> None:
        self._builders[ticket] = time.monotonic()

    def forget(self, ticket: Ticket | BuildTicket) -> None:
        self._builders.pop(ticket, None)
        self._builder_of.pop(ticket, None)

    def remove(self, tickets: Sequence[Ticket]) -> None:
        leaving = set(tickets)
        for suite in {ticket.suite for ticket in tickets} & self._lanes.keys():
            self._lanes[suite] = deque(each for each in self._lanes[suite] if each not in leaving)
            if not self._lanes[suite]:
                del self._lanes[suite]

    def _unqueue(self, ticket: Ticket) -> None:
        self._lanes[ticket.suite].popleft()
        if not self._lanes[ticket.suite]:
            del self._lanes[ticket.suite]

    def _awaits_build(self, ticket: Ticket) -> bool:
        builder = self._builder_of.get(ticket)
        started = self._builders.get(builder) if builder else None
        return started is not None and time.monotonic() - started < _BUILD_WAIT_S
