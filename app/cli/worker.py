"""`kverify worker`."""

import signal
import threading
from argparse import Namespace

from app import logs
from app.cli.common import CommandError, settings_from
from app.dispatch.service import opened_store


def work(options: Namespace) -> int:
    settings = settings_from(options)
    if not settings.database_url:
        raise CommandError("a worker needs the fleet's database: set KVERIFY_DATABASE_URL, as for `kverify serve`")
    logs.configure(settings)
    with opened_store(settings, migrate=False) as store:
        from app.dispatch.fleet.node import Node

        node = Node(settings, store)
        for each in (signal.SIGTERM, signal.SIGINT):
            # On another thread, since this one may hold the event's lock when the signal comes.
            signal.signal(each, lambda *_: threading.Thread(target=node.stop_requested.set).start())
        node.run(lambda: print(f"kverify worker is ready for {settings.workers} jobs at once", flush=True))
    return 0
