"""What the commands share."""

import argparse
import contextlib
import platform
from typing import TYPE_CHECKING

from kverify.errors import Error

if TYPE_CHECKING:
    from app.settings import Settings
    from kverify.client import Client

PASSED, FAILED, OTHER = 0, 1, 2


class CommandError(Error):
    pass


def exit_code(status: str) -> int:
    return {"passed": PASSED, "failed": FAILED}.get(status, OTHER)


def settings_from(options: argparse.Namespace) -> "Settings":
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


def require_linux() -> None:
    if platform.system() != "Linux":
        raise CommandError("kernels run only on Linux; name a service with --server or KVERIFY_SERVER")


def connected(options: argparse.Namespace) -> "contextlib.closing[Client]":
    from kverify.client import Client

    return contextlib.closing(Client(options.server, options.retry_for))
