"""What a kernel's process tells the worker beyond its plain replies."""

import contextlib
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NoReturn

from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import ACTIVITY, BROKEN, COMPILED, COMPILING, RAISED, KernelFaultError

UNCHECKED_ON_HARDWARE = "races, and reads outside a tensor, unless they change a result: the virtual GPU finds those"
_MOST_LISTED = 100


class Found(KernelFaultError):
    """A fault with a kind of its own. It reaches the worker whole, as JSON."""

    def __init__(self, kind: str, message: str, **details: object) -> None:
        super().__init__(message)
        self._details = {"kind": kind, **details}

    def encoded(self) -> bytes:
        return json.dumps(self._details | {"message": str(self)[:500]}).encode()


def tell(message: bytes) -> None:
    os.write(CHANNEL, message)


def tell_activity(
    launched: Mapping[tuple[str, str], int],
    unchecked: Iterable[str] = (),
    *,
    torch_ops: Counter[str] | None = None,
    verified_configs: Mapping[str, list[str]] | None = None,
    configs: int = 1,
    notes: Iterable[str] = (),
    hints: Iterable[str] = (),
) -> None:
    """What host code did in one call. `launched` goes by language and name, and `verified_configs` by name."""
    launches = [
        {"name": name[:200], "language": language, "count": count, "configs": (verified_configs or {}).get(name, [])}
        for (language, name), count in launched.items()
    ]
    ops = dict(torch_ops.most_common(_MOST_LISTED)) if torch_ops else {}
    activity = {"launches": launches[:_MOST_LISTED], "torch_ops": ops}
    remarks = {"unchecked": [*unchecked], "notes": [*notes], "hints": [*hints]}
    tell(ACTIVITY + json.dumps({"activity": activity, "configs": configs, **remarks}).encode())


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
