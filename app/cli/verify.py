"""`kverify verify`."""

import contextlib
import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from app import report
from app.cli.common import CommandError, connected, exit_code, require_linux, settings_from
from app.schemas.reading import read_spec, with_reference, with_source


def verify(options: Namespace) -> int:
    spec = read_spec(sys.stdin.buffer.read() if options.spec == "-" else Path(options.spec).read_bytes(), options.spec)
    if options.source:
        spec = with_source(spec, options.source.read_bytes(), options.source.name)
    if options.reference:
        spec = with_reference(spec, options.reference.read_bytes())
    tensors = {part: paths for part in ("inputs", "expected") if (paths := getattr(options, part))}
    if options.server:
        with connected(options) as client:
            result = client.verify(spec, tensors)
    else:
        result = _here(spec, tensors, options)
    print(json.dumps(result, indent=2) if options.json else report.render(result))
    return exit_code(result["status"])


def _here(spec: dict[str, Any], tensors: dict[str, list[Path]], options: Namespace) -> dict[str, Any]:
    require_linux()
    from pydantic import ValidationError

    from app.planning.tensor_files import TensorFile
    from app.planning.upload_intake import request_with_uploads
    from app.sandbox.children import SandboxError
    from app.schemas.problems import from_pydantic
    from app.worker.in_process import verify_in_process

    settings = settings_from(options)
    try:
        with contextlib.ExitStack() as stack:
            files = {
                part: [TensorFile(path.name, stack.enter_context(path.open("rb"))) for path in paths]
                for part, paths in tensors.items()
            }
            request = request_with_uploads(spec, files, settings)
        return dict(json.loads(verify_in_process(request, settings).model_dump_json()))
    except ValidationError as error:
        raise CommandError(from_pydantic(error.errors()).detail) from None
    except SandboxError as error:
        raise CommandError(error) from None
