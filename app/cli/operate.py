"""The operator's commands. They go to the store itself, not through the API."""

import time
from argparse import Namespace
from datetime import UTC, datetime

from app.cli.common import settings_from
from app.dispatch.service import opened_store
from app.store import tokens
from app.store.prune import prune


def token(options: Namespace) -> int:
    with opened_store(settings_from(options)) as store:
        if options.action == "list":
            for each in tokens.by_digest(store.engine).values():
                rights = "revoked" if each.revoked else "read-only" if each.read_only else "submit"
                print(f"{each.name}\t{rights}\t{datetime.fromtimestamp(each.created_s, UTC):%Y-%m-%d}")
            return 0
        secret = None
        if options.action == "create":
            secret = tokens.create(store.engine, options.name, read_only=options.read_only)
        else:
            tokens.revoke(store.engine, options.name)
    time.sleep(tokens.FRESH_S)  # so that every running service goes by the change once this returns
    print(secret or f"{options.name} is revoked")
    return 0


def prune_store(options: Namespace) -> int:
    settings = settings_from(options)
    with opened_store(settings) as store:
        gone = prune(store, settings, int(time.time() - options.older_than), dry_run=options.dry_run)
    listed = ", ".join(f"{kind}: {count:,}" for kind, count in gone.items())
    print(f"{'Would delete' if options.dry_run else 'Deleted'} {listed}")
    return 0
