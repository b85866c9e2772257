"""Serving the application with uvicorn."""

import asyncio
import contextlib
import gc
import socket

import uvicorn

from app import logs
from app.api.application import create_app
from app.api.guard import is_loopback
from app.dispatch.service import Service, opened_store, running
from app.dispatch.worker_handle import StartError
from app.settings import Settings
from app.store import tokens

# For answers that are under way. A caller who never finishes its body must not keep the service from ending.
_GRACE_S = 5


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        app = create_app(service)
        super().__init__(
            uvicorn.Config(app, access_log=False, log_config=None, lifespan="off", timeout_graceful_shutdown=_GRACE_S)
        )
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # First, or uvicorn would wait for callers who wait for jobs.
        await asyncio.to_thread(self._service.dispatcher.stop)
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    """Until SIGINT or SIGTERM. Raises `StartError`."""
    logs.configure(settings)
    if not settings.token and not is_loopback(settings.host):
        with opened_store(settings) as store:
            if not tokens.by_digest(store.engine):
                raise StartError(
                    f"listening on {settings.host} lets others run code here, so it needs a token: "
                    "set KVERIFY_TOKEN, or run `kverify token create`"
                )
    with _bound(settings.host, settings.port) as listener, running(settings) as service:
        server = Server(service)
        listener.listen(server.config.backlog)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        print(
            f"kverify is at http://{host}:{listener.getsockname()[1]}, with its data in {settings.data_dir}", flush=True
        )
        gc.freeze()
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Bound before the workers start, so that a port in use is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise StartError(f"can't listen on {host}:{port}: {error.strerror}") from None
    return listener
