"""What a kernel's process tells the worker beyond its plain replies."""

import contextlib
import json
import os
from collections.abc import Iterator

from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import COMPILED, COMPILING, KernelFaultError


class Found(KernelFaultError):
    """A fault with a kind of its own. It reaches the worker whole, as JSON."""

    def __init__(self, kind: str, message: str, **details: object) -> None:
        super().__init__(message)
        self._details = {"kind": kind, **details}

    def encoded(self) -> bytes:
        return json.dumps(self._details | {"message": str(self)[:500]}).encode()


def tell(message: bytes) -> None:
    os.write(CHANNEL, message)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """This time counts against the limit for a build, not for a launch."""
    tell(COMPILING)
    try:
        yield
    finally:
        tell(COMPILED)
