"""Builds and calls a Python kernel."""

from pathlib import Path
from typing import Any

import numpy as np

from app.backends.project import Project
from app.backends.runtimes.exchange import Order, Product, builder, read_artifact
from app.backends.runtimes.project_imports import lay_out
from app.backends.runtimes.user_code import FILE, array_at, blamed, entry_of
from app.sandbox.kernel_host import Call, KernelFaultError, Launch, Load, clocked


@builder
def build(order: Order) -> Product:
    source = Path(FILE).read_text()
    with blamed():
        compile(source, lay_out(source, Project(*order["project"])), "exec")
    return Product(order, source.encode())


def open_device(address: str, sanitized: bool) -> Load:
    return _load


def _load(artifact: int) -> Launch:
    order, source, _ = read_artifact(artifact)
    function = entry_of(source.decode(), order["entry"], order["defines"], Project(*order["project"]))

    def launch(call: Call) -> int:
        values = [each.value if each.shape is None else array_at(each) for each in call.arguments]
        arguments = [None if form is None else values[form] for form in order["forms"]]
        with blamed():
            if order["returns"]:
                return clocked(lambda: _store(function(*arguments), values[-1]))
            return clocked(function, *arguments)

    return launch


def _store(returned: Any, output: Any) -> None:
    """Never broadcast, which would hide a result of the wrong shape."""
    if returned is None or (np.shape(returned) != output.shape and (np.size(returned), output.size) != (1, 1)):
        got = "None" if returned is None else f"one of shape {list(np.shape(returned))}"
        raise KernelFaultError(f"expected the entry to return an array of shape {list(output.shape)}, got {got}")
    np.copyto(output, np.reshape(np.asarray(returned), output.shape), "unsafe")
