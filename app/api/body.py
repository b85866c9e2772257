"""Reading a request's body: JSON under any content type, or a form of files."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.api.guard import MAX_BODY_BYTES
from app.planning import upload_intake
from app.planning.tensor_files import TensorFile
from app.schemas.limits import MOST_REQUEST_VALUES
from app.schemas.reading import read_spec, with_source
from ops import SpecError
from ops.errors import unknown

PARTS = ("spec", "source", "reference", *upload_intake.PARTS)
_MOST_FILES = 72
# Up to this size, reading a body is quicker than the step to a thread.
_LIGHT_BYTES = 16 << 10

_Model = TypeVar("_Model", bound=BaseModel)


@dataclass
class Body:
    texts: dict[str, tuple[bytes, str | None]] = field(default_factory=dict)
    """By part, each with its file's name. A plain body is the part `body`."""
    files: dict[str, list[TensorFile]] = field(default_factory=dict)
    blanks: set[str] = field(default_factory=set)

    @property
    def is_short(self) -> bool:
        """With all its sources, so that no write of it to a worker has to wait."""
        return sum(len(text) for text, _ in self.texts.values()) <= _LIGHT_BYTES

    def spec(self) -> dict[str, Any]:
        """With its sources."""
        texts, part = self.texts, "body" if "body" in self.texts else "spec"
        if part not in texts:
            raise SpecError("spec", "is required, as in -F spec=@spec.json")
        spec = read_spec(texts[part][0], part, MOST_REQUEST_VALUES)
        # That is a script whose kernel came out empty, not a form. The bundled kernel must not pass in its place.
        if self.blanks == {"source"} and not spec.get("kernel"):
            raise SpecError("source", "is empty; leave the part out for the op's bundled kernel")
        spec = with_source(spec, *texts["reference"], "reference") if "reference" in texts else spec
        return with_source(spec, *texts["source"]) if "source" in texts else spec

    async def read_as(self, model: type[_Model]) -> _Model:
        def read() -> _Model:
            return model.model_validate(self.spec())

        # A source is only ever passed over, but a spec has a cost for each value.
        is_light = all(len(self.texts[part][0]) <= _LIGHT_BYTES for part in self.texts.keys() & {"body", "spec"})
        return read() if is_light else await run_in_threadpool(read)


@asynccontextmanager
async def posted(request: Request) -> AsyncIterator[Body]:
    """Its files are open until the block ends."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        yield Body({"body": (await request.body(), None)})
        return
    body = Body()
    async with request.form(max_files=_MOST_FILES, max_fields=8, max_part_size=MAX_BODY_BYTES) as form:
        for name, part in form.multi_items():
            if name not in PARTS or name in body.texts:
                raise SpecError(name[:100], "is given twice" if name in PARTS else unknown("form part", name, PARTS))
            if _is_blank(part):
                body.blanks.add(name)
            elif name not in upload_intake.PARTS:
                body.texts[name] = await _text(name, part)
            elif isinstance(part, UploadFile):
                body.files.setdefault(name, []).append(TensorFile(part.filename or "", part.file))
            else:
                example = "kernel.so" if name == "library" else f"{name}.safetensors"
                raise SpecError(name, f"expected a file, as in -F {name}=@{example}")
        yield body


def _is_blank(part: UploadFile | str) -> bool:
    """As a form sends a field that was not filled in. An empty file that was chosen has its name."""
    return not part if isinstance(part, str) else not part.filename and not part.size


async def _text(name: str, part: UploadFile | str) -> tuple[bytes, str | None]:
    """With its file's name. Only tensors may use the room that a multipart body has."""
    if isinstance(part, str):
        return part.encode(), None
    if len(content := await part.read(MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"{name}: is larger than the limit of {MAX_BODY_BYTES:,} bytes")
    return content, part.filename
