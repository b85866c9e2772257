"""The `kverify` command. Heavy modules load only in the commands that need them."""

import argparse
import json
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from app import report
from app.schemas.reading import read_spec, with_source
from ops.errors import SpecError

if TYPE_CHECKING:
    from app.settings import Settings

PASSED, FAILED, OTHER = 0, 1, 2


class CommandError(Exception):
    pass


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kverify", description="Tells whether a compute kernel is right.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = commands.add_parser("serve", help="run the API with its own workers")
    serve.add_argument("--host", help="default 127.0.0.1; any other than loopback needs KVERIFY_TOKEN")
    serve.add_argument("--port", type=int, help="default 8000")
    serve.add_argument("--workers", type=int, help="jobs at once; default: the number of cores, from 2 to 8")
    serve.set_defaults(run=_serve)

    verify = commands.add_parser(
        "verify", help="verify one kernel", epilog="Exits with 0 if it passed, 1 if it failed, and 2 otherwise."
    )
    verify.add_argument("spec", metavar="SPEC", help="a request as a JSON file, or - for standard input")
    verify.add_argument("--source", type=Path, metavar="FILE", help="the kernel's source")
    verify.add_argument(
        "--server",
        metavar="URL",
        default=os.environ.get("KVERIFY_SERVER"),
        help="default: KVERIFY_SERVER; with none, it runs here",
    )
    verify.add_argument("--json", action="store_true", help="print the whole result as JSON")
    verify.set_defaults(run=_verify)

    for command in (serve, verify):
        command.add_argument("--data-dir", type=Path, help="where results and builds are kept")
        command.add_argument("--sandbox", choices=["on", "off"], help="off runs kernels unconfined")
    return parser


def _settings(options: argparse.Namespace) -> "Settings":
    from pydantic import ValidationError

    from app.schemas.problems import from_pydantic
    from app.settings import Settings

    given = {
        name: value for name, value in vars(options).items() if name in Settings.model_fields and value is not None
    }
    try:
        return Settings(**given)
    except ValidationError as error:
        raise CommandError(f"bad setting: {from_pydantic(error.errors()).detail}") from None


def _serve(options: argparse.Namespace) -> int:
    from app.api.server import serve
    from app.dispatch.worker_handle import StartError

    try:
        serve(_settings(options))
    except StartError as error:
        raise CommandError(error) from None
    return 0


def _verify(options: argparse.Namespace) -> int:
    spec = read_spec(sys.stdin.buffer.read() if options.spec == "-" else Path(options.spec).read_bytes(), options.spec)
    if options.source:
        spec = with_source(spec, options.source.read_bytes(), options.source.name)
    result = _verify_there(spec, options.server) if options.server else _verify_here(spec, _settings(options))
    print(json.dumps(result, indent=2) if options.json else report.render(result))
    return {"passed": PASSED, "failed": FAILED}.get(result["status"], OTHER)


def _verify_there(spec: dict[str, Any], server: str) -> dict[str, Any]:
    from app import client

    try:
        return client.verify(server, spec, os.environ.get("KVERIFY_TOKEN"))
    except client.ServiceError as error:
        raise CommandError(error) from None


def _verify_here(spec: dict[str, Any], settings: "Settings") -> dict[str, Any]:
    from pydantic import ValidationError

    from app.sandbox.children import SandboxError
    from app.schemas.problems import from_pydantic
    from app.schemas.request import VerifyRequest
    from app.worker.alone import verify_alone

    try:
        result: dict[str, Any] = json.loads(
            verify_alone(VerifyRequest.model_validate(spec), settings).model_dump_json()
        )
    except ValidationError as error:
        raise CommandError(from_pydantic(error.errors()).detail) from None
    except SandboxError as error:
        raise CommandError(error) from None
    return result


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return int(options.run(options))
    except (CommandError, SpecError, OSError) as error:
        print(report.printable(f"kverify: {error}"), file=sys.stderr)
    except KeyboardInterrupt:
        pass
    except Exception:  # Python's own exit code, 1, would read as a failed kernel
        traceback.print_exc()
    return OTHER
