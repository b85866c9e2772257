"""What the routes share."""

from typing import Annotated

from fastapi import Depends, Request, Response
from pydantic import BaseModel

from app.dispatch.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Running = Annotated[Service, Depends(_service)]


def json_response(content: BaseModel | str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    text = content if isinstance(content, str) else content.model_dump_json()
    return Response(text, status, headers, media_type="application/json")
