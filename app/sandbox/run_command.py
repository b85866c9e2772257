"""A confined child that becomes another program, such as a compiler."""

import os
import resource
import signal
from collections.abc import Callable

from app.sandbox.confine import limit
from app.sandbox.fork_server import CHANNEL

STARTING = b"starting"


def main(confine: Callable[[], None], command: list[str], environment: dict[str, str], memory: int) -> None:
    limit(resource.RLIMIT_AS, memory)
    # Python ignores these, and a new program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    confine()
    os.set_inheritable(CHANNEL, False)
    os.write(CHANNEL, STARTING)
    try:
        os.execve(command[0], command, environment)
    except OSError:
        os.write(CHANNEL, b"failed")
        raise
