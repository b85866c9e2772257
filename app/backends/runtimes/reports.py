"""What a kernel's process tells the worker beyond its plain replies."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from typing import NoReturn

from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import BROKEN, COMPILED, COMPILING, RAISED, KernelFaultError


class Found(KernelFaultError):
    """A fault with a kind of its own. It reaches the worker whole, as JSON."""

    def __init__(self, kind: str, message: str, **details: object) -> None:
        super().__init__(message)
        self._details = {"kind": kind, **details}

    def encoded(self) -> bytes:
        return json.dumps(self._details | {"message": str(self)[:500]}).encode()


def tell(message: bytes) -> None:
    os.write(CHANNEL, message)


def give_up(error: BaseException) -> NoReturn:
    """Where an exception can't pass, or might be caught. The worker would end this process after it anyway."""
    sys.stdout.flush()
    tell(RAISED + error.encoded() if isinstance(error, KernelFaultError) else BROKEN + str(error)[:500].encode())
    os._exit(1)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """This time counts against the limit for a build, not for a launch."""
    tell(COMPILING)
    try:
        yield
    finally:
        tell(COMPILED)
