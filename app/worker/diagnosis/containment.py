"""Keeping the diagnosis's own faults and costs from spoiling the verdict."""

import contextlib
import logging
import time
from collections.abc import Iterator

from ops.errors import ReferenceFaultError

logger = logging.getLogger(__name__)

_MOST_SECONDS = 10.0


@contextlib.contextmanager
def optional(part: str) -> Iterator[None]:
    """The kernel has failed already, so whatever goes wrong in here only costs some detail."""
    try:
        yield
    except ReferenceFaultError:
        pass  # a user's reference need not take other inputs, nor have a bound
    except Exception:
        logger.exception("the diagnosis went without %s", part)


class Patience:
    """Guesses are rationed by their size, so that a replay finds the same. This stops a reference that is slow."""

    def __init__(self) -> None:
        self._seconds_left = _MOST_SECONDS

    @property
    def has_run_out(self) -> bool:
        return self._seconds_left <= 0

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._seconds_left -= time.monotonic() - start
