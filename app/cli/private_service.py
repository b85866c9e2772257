"""The service that `kverify.private` starts. Like a suite that runs with no server, it keeps only its builds."""

import contextlib
import fcntl
import gc
import shutil
import socket
import tempfile
import time
from pathlib import Path

from app import logs
from app.api.server import Server
from app.dispatch.service import Service, running
from app.settings import PrivateSettings, Settings

_TICKS_PER_LOOK = 5
# By then, a service has taken its folder's lock.
_STARTED_AFTER_S = 60


class _IdleServer(Server):
    def __init__(self, service: Service, path: Path) -> None:
        super().__init__(service)
        self._path, self._inode = path, path.stat().st_ino
        self._busy_at, self._answered = time.monotonic(), 0

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or (counter % _TICKS_PER_LOOK == 0 and self._is_done())

    def _is_done(self) -> bool:
        counts, state = self._service.dispatcher.counts(), self.server_state
        if counts.queued or counts.running or state.tasks or state.total_requests != self._answered:
            self._busy_at, self._answered = time.monotonic(), state.total_requests
        try:
            if self._path.stat().st_ino != self._inode:
                return True
        except FileNotFoundError:
            return True
        if idle := time.monotonic() - self._busy_at > self._service.settings.idle_s:
            self._path.unlink(missing_ok=True)  # whoever calls from now on starts another
        return idle


def serve_privately(settings: Settings, descriptor: int) -> None:
    """On a listening Unix socket, until that is removed or nobody has called for a while. Raises `StartError`."""
    logs.configure(settings.model_copy(update={"log_level": "warning"}))
    with socket.socket(fileno=descriptor) as listener:
        listener.set_inheritable(False)
        path, stores = Path(listener.getsockname()), settings.data_dir / "private"
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        stores.mkdir(mode=0o700, exist_ok=True)
        _remove_abandoned(stores)
        with (
            tempfile.TemporaryDirectory(dir=stores) as store,
            running(PrivateSettings(**dict(settings), store_dir=Path(store)), Path(store)) as service,
        ):
            server = _IdleServer(service, path)
            gc.freeze()
            server.run([listener])
    if not path.exists():
        path.with_suffix(".log").unlink(missing_ok=True)


def _remove_abandoned(stores: Path) -> None:
    """Those of services that were killed."""
    for store in stores.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - store.stat().st_mtime > _STARTED_AFTER_S:
                with (store / "lock").open("a") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(store)
