"""The `kverify` command. Heavy modules load only in the commands that need them."""

import io
import json
import os
import sys
import time
import traceback
from argparse import Namespace
from collections.abc import Sequence

from app.cli.arguments import parser
from app.cli.common import FAILED, OTHER, require_linux, settings_from
from app.importing import seldom_collecting
from kverify import report
from kverify.errors import Error
from ops.errors import SpecError


def _serve(options: Namespace) -> int:
    require_linux()
    if options.private is not None and os.fork():
        return 0
    with seldom_collecting():
        from app.api.server import serve
        from app.cli.private_service import serve_privately

    if options.private is None:
        serve(settings_from(options))
    else:
        serve_privately(settings_from(options), options.private)
    return 0


def _stop(_: Namespace) -> int:
    require_linux()
    from kverify.private import stop_all

    print(f"Private services told to stop: {stop_all()}")
    return 0


def _verify(options: Namespace) -> int:
    from app.cli.verify import verify

    return verify(options)


def _run(options: Namespace) -> int:
    from app.cli.run import run

    return run(options)


def _compare(options: Namespace) -> int:
    from app.cli.compare import compare_runs

    return compare_runs(options)


def _doctor(options: Namespace) -> int:
    require_linux()
    from app.worker.doctor import doctor

    text, healthy = doctor(settings_from(options))
    print(text)
    return 0 if healthy else FAILED


def _worker(options: Namespace) -> int:
    require_linux()
    if options.check:
        settings = settings_from(options)
        beat = settings.heartbeat_file
        return 0 if beat.exists() and time.time() - beat.stat().st_mtime < settings.worker_timeout_s else FAILED
    with seldom_collecting():
        from app.cli.worker import work

    return work(options)


def _token(options: Namespace) -> int:
    from app.cli.operate import token

    return token(options)


def _prune(options: Namespace) -> int:
    from app.cli.operate import prune_store

    return prune_store(options)


def _schema(_: Namespace) -> int:
    from app.schemas.suite import suite_schema

    print(json.dumps(suite_schema(), indent=2))
    return 0


_COMMANDS = {
    "serve": _serve,
    "stop": _stop,
    "verify": _verify,
    "run": _run,
    "compare": _compare,
    "schema": _schema,
    "doctor": _doctor,
    "worker": _worker,
    "token": _token,
    "prune": _prune,
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # CI logs are UTF-8, whatever the locale or code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        code = _COMMANDS[options.command](options)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush again as it ends
    except (Error, SpecError, OSError) as error:
        print(report.printable(f"kverify: {error}"), file=sys.stderr)
    except KeyboardInterrupt:
        pass
    except Exception:  # Python's own exit code, 1, would read as a failed kernel
        traceback.print_exc()
    return OTHER
