"""A kernel's process that a tool, such as compute-sanitizer, has to start itself."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from app.sandbox import kernel_host, landlock
from app.sandbox.confine import Policy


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


if __name__ == "__main__":
    kernel_host.main(_narrow, sys.argv[1], sanitized=True)
