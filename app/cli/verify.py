"""`kverify verify`."""

import io
import json
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from app.cli.common import CommandError, connected, exit_code, require_linux, settings_from
from app.schemas.reading import read_spec
from app.suites.expansion import SOURCE_HOLDERS, merged, typed
from kverify import report
from kverify.client import Fields, Post
from kverify.projects.collecting import from_file

_REQUEST_OPTIONS = ("dtype", "device", "seed", "timeout_s", "backward", "thorough", "benchmark")


def verify(options: Namespace) -> int:
    post = _post(options)
    if not options.server:
        require_linux()
    # The private service has its own data directory and sandbox.
    if not options.server and (options.data_dir or options.sandbox):
        result = _here(post, options)
    else:
        with connected(options) as client:
            result = client.verify(post)
    print(json.dumps(result, indent=2) if options.json else report.render(result))
    return exit_code(result["status"])


def _post(options: Namespace) -> Post:
    spec, base = _spec(options), Path(options.spec).parent
    uploads = [
        (part, (path.name, path.read_bytes()))
        for part in ("inputs", "expected", "library")
        for path in getattr(options, part)
    ]
    for holder in SOURCE_HOLDERS:
        fields = typed(spec, holder, dict, "")
        if file := typed(fields, "file", str, f"{holder}."):
            collected = from_file(base / file, holder, fields, spec, base)
            spec[holder] = collected.fields
            uploads += collected.uploads
    return Post(spec, uploads)


def _spec(options: Namespace) -> Fields:
    """With what the options add. Each source is still a `file`."""
    paths = {"kernel": options.kernel or options.source, "reference": options.reference, "baseline": options.baseline}
    if options.kernel and options.source:
        raise CommandError("the kernel is given twice, as KERNEL and as --source")
    content = sys.stdin.buffer.read() if options.spec == "-" else Path(options.spec).read_bytes()
    spec = None if options.spec.lower().endswith(".py") else read_spec(content, options.spec)
    if spec is None or "axes" in spec:  # FlashInfer-Bench's tasks are JSON
        if options.reference or not paths["kernel"]:
            raise CommandError("expected a task and then a kernel for it, as in `kverify verify task.py candidate.py`")
        spec, paths["reference"] = {}, Path(options.spec)
    for holder, path in paths.items():
        if path:
            spec[holder] = typed(spec, holder, dict, "") | {"file": str(path.absolute())}
    given = {name: getattr(options, name) for name in _REQUEST_OPTIONS if getattr(options, name) is not None}
    given |= {"sizes": dict(options.size)} if options.size else {}
    given |= {"benchmark": True} if options.baseline else {}
    kernel = {"entry": options.entry} if options.entry else {}
    if options.compile_commands:
        kernel["compile_commands"] = str(options.compile_commands.absolute())
    for name in filter(vars(options).get, ("files", "include")):
        listed = typed(typed(spec, "kernel", dict, ""), name, list, "kernel.")
        kernel[name] = [*listed, *(str(each.absolute()) for each in getattr(options, name))]
    return merged(spec, given, {"kernel": kernel} if kernel else {})


def _here(post: Post, options: Namespace) -> Fields:
    from pydantic import ValidationError

    from app.planning.tensor_files import TensorFile
    from app.planning.upload_intake import request_with_uploads
    from app.sandbox.children import SandboxError
    from app.schemas.problems import from_pydantic
    from app.worker.in_process import verify_in_process

    settings, files = settings_from(options), defaultdict(list)
    for part, (name, content) in post.uploads:
        files[part].append(TensorFile(name, io.BytesIO(content)))
    try:
        request = request_with_uploads(post.spec, files, settings)
        return dict(json.loads(verify_in_process(request, settings).model_dump_json()))
    except ValidationError as error:
        raise CommandError(from_pydantic(error.errors()).detail) from None
    except SandboxError as error:
        raise CommandError(error) from None
