"""Noticing that this machine was frozen, as a paused container or a migrating VM is."""

import threading
import time

from app.schemas.result import BuildResult, FindingKind, Verdict

_TICK_S = 0.1
_FROZEN_S = 1.0


class PauseDetector:
    def __init__(self, until: threading.Event) -> None:
        self._last_tick = time.monotonic()
        self._thawed = 0.0
        threading.Thread(target=self._tick, args=[until], daemon=True).start()

    def _tick(self, until: threading.Event) -> None:
        while not until.wait(_TICK_S):
            now = time.monotonic()
            if now - self._last_tick > _FROZEN_S:
                self._thawed = now
            self._last_tick = now

    def may_have_caused(self, verdict: Verdict | BuildResult, since: float) -> bool:
        """A time limit runs on through a freeze, and the kernel is not to blame for that."""
        frozen = time.monotonic() - self._last_tick > _FROZEN_S or self._thawed > since
        return frozen and any(each.kind in (FindingKind.TIMEOUT, FindingKind.BUILD_ERROR) for each in verdict.findings)
