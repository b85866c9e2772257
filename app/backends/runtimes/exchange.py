"""The files through which a worker and a build's child talk, and the artifact that a kernel's process loads."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from app.sandbox.kernel_host import KernelFaultError

ORDER, OUTCOME, ARTIFACT, GENERATED = "order.json", "outcome.json", "artifact", "generated"
MISFIT = "kernel.entry and kernel.args do not fit the source"
SOME_TENSOR = "a tensor"
"""A kernel's process is not told their names."""
ONE, MULTIPLE_OF_16 = "1", "16"
"""What a Triton build may assume of an argument."""

Order = dict[str, Any]


class Product(NamedTuple):
    about: dict[str, Any]
    binary: bytes = b""
    generated: str = ""


def builder(make: Callable[[Order], Product]) -> Callable[[], None]:
    """`make` raises `KernelFaultError` for a source that does not build."""

    def build() -> None:
        folder, outcome = Path.cwd(), {}
        try:
            product = make(json.loads((folder / ORDER).read_text()))
            (folder / ARTIFACT).write_bytes(product.binary + b"\0" + json.dumps(product.about).encode())
            (folder / GENERATED).write_text(product.generated)
        except KernelFaultError as error:
            outcome = {"error": str(error).encode(errors="replace").decode(), "line": error.line}
            outcome["file"] = error.file
            outcome["obstacle"] = error.obstacle and error.obstacle.encode(errors="replace").decode()
        (folder / OUTCOME).write_text(json.dumps(outcome))

    return build


def read_artifact(descriptor: int) -> Product:
    """The binary comes first, so that a shared library loads straight from the artifact."""
    binary, _, about = os.pread(descriptor, os.fstat(descriptor).st_size, 0).rpartition(b"\0")
    return Product(json.loads(about), binary)
