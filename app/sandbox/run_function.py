"""A confined child that runs a compiler which is a Python library."""

import importlib
import os
import resource
from collections.abc import Callable
from pathlib import Path

from app.sandbox.confine import limit_growth
from app.sandbox.fork_server import CHANNEL
from app.sandbox.run_command import STARTING


def main(confine: Callable[[], None], module: str, memory: int, on_gpu: bool) -> None:
    build = importlib.import_module(module).build
    limit_growth(resource.RLIMIT_DATA if on_gpu else resource.RLIMIT_AS, Path("/proc/self/statm").read_bytes(), memory)
    confine()
    os.write(CHANNEL, STARTING)
    os.close(CHANNEL)
    build()
