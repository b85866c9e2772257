"""Builds and calls a Python kernel."""

from pathlib import Path

from app.backends.project import Project
from app.backends.runtimes.exchange import Order, Product, builder, read_artifact
from app.backends.runtimes.project_imports import lay_out
from app.backends.runtimes.user_code import FILE, array_at, blamed, entry_of
from app.sandbox.kernel_host import Call, Launch, Load, clocked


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
        with blamed():
            return clocked(function, *values)

    return launch
