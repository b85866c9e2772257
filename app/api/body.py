"""Reading a request's body: JSON under any content type, or a form of files."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile

from app.api.guard import MAX_BODY_BYTES
from app.planning import upload_intake
from app.planning.tensor_files import TensorFile
from app.schemas.reading import read_spec, with_reference, with_source
from ops import SpecError
from ops.errors import unknown

PARTS = ("spec", "source", "reference", *upload_intake.PARTS)
_MOST_FILES = 72


@asynccontextmanager
async def posted(request: Request) -> AsyncIterator[tuple[dict[str, Any], dict[str, list[TensorFile]]]]:
    """The spec with its sources, and any tensor files by their part. The files are open until the block ends."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        yield read_spec(await request.body()), {}
        return
    texts: dict[str, tuple[bytes, str | None]] = {}
    files: dict[str, list[TensorFile]] = {}
    async with request.form(max_files=_MOST_FILES, max_fields=8, max_part_size=MAX_BODY_BYTES) as form:
        for name, part in form.multi_items():
            if name not in PARTS or name in texts:
                raise SpecError(name[:100], "is given twice" if name in texts else unknown("form part", name, PARTS))
            if name not in upload_intake.PARTS:
                texts[name] = await _text(name, part)
            elif isinstance(part, UploadFile):
                files.setdefault(name, []).append(TensorFile(part.filename or "", part.file))
            else:
                raise SpecError(name, f"expected a file, as in -F {name}=@{name}.safetensors")
        if "spec" not in texts:
            raise SpecError("spec", "is required, as in -F spec=@spec.json")
        spec = read_spec(texts["spec"][0], "spec")
        spec = with_source(spec, *texts["source"]) if "source" in texts else spec
        yield with_reference(spec, texts["reference"][0]) if "reference" in texts else spec, files


async def _text(name: str, part: UploadFile | str) -> tuple[bytes, str | None]:
    """With its file's name. Only tensors may use the room that a multipart body has."""
    if isinstance(part, str):
        return part.encode(), None
    if len(content := await part.read(MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"{name}: is larger than the limit of {MAX_BODY_BYTES:,} bytes")
    return content, part.filename
