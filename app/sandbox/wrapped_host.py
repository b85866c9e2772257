"""A kernel's process that a tool, such as compute-sanitizer, has to start itself."""

import json
import os
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from app.sandbox import kernel_host, landlock, messages
from app.sandbox.confine import Policy
from app.sandbox.fork_server import CHANNEL
from app.sandbox.loading import open_library


def main(
    confine: Callable[[], None], wrapper: Sequence[str], loader_module: str, files: Sequence[object] | None
) -> None:
    """Becomes the tool. Under Landlock, `files` has what the kernel's process may read and write, and the ABI."""
    # The new interpreter finds the package in its working folder, since it may not list the one that holds it.
    Path("app").symlink_to(Path(__file__).parents[1])
    confine()
    os.execv(wrapper[0], [*wrapper, sys.executable, "-m", __name__, loader_module, json.dumps(files)])


def _narrow() -> None:
    """Keeps only these of the tool's rights."""
    if files := json.loads(sys.argv[2]):
        readable, writable, abi = files
        landlock.enforce(Policy(b"", tuple(readable), (*writable, "."), landlock_abi=abi))


def _load_trap() -> None:
    """The fork server's copy went with the old program. The descriptor stays open, or the loader would take the next
    library under that path for this one."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, os.dup(CHANNEL)) as channel:
        _, (trap,) = messages.receive(channel)
    open_library(f"/proc/self/fd/{trap}", os.RTLD_NOW | os.RTLD_GLOBAL)


if __name__ == "__main__":
    _load_trap()
    kernel_host.main(_narrow, sys.argv[1], sanitized=True)
