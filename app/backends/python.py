"""Any Python function over NumPy arrays."""

import keyword
import platform
import re
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from app.backends.base import Parameter, Program, check_options
from app.backends.c.family import STDINT
from app.backends.hosted import HostedBackend, python_needs
from app.sandbox.jail import Needs

DTYPE_NAMES = (*STDINT, "bool", "float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
_SLOW_IMPORTS = ("jax", "numba", "onnxruntime", "torch")


def definition(entry: str, names: Sequence[str], body: str) -> str:
    safe = [f"{name}_" if keyword.iskeyword(name) else name for name in names]
    return f"def {entry}({', '.join(safe)}):\n    {body}\n"


class PythonBackend(HostedBackend):
    language = "python"
    suffix = "py"
    loader = "app.backends.runtimes.python"
    distribution = "numpy"
    launch_fields = ("args", "returns")
    passes_shapes = True
    argument_kinds = ("null", "scratch")
    types = {name: name for name in DTYPE_NAMES}  # noqa: RUF012

    @cached_property
    def compiler(self) -> str:
        return f"Python {platform.python_version()}"

    def check(self, program: Program) -> None:
        check_options(program, "(?!)", "no options for a Python kernel")

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        body = f"pass  # Write every element of {' and '.join(outputs)}, as in {outputs[0]}[...] = values."
        return {"source": f"import numpy as np\n\n\n{definition(entry, [each.name for each in parameters], body)}"}

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        text = "\n".join([program.source, *program.files.values()])
        slow = [name for name in _SLOW_IMPORTS if re.search(rf"\b{name}\b", text) and find_spec(name)]
        return python_needs(self.loader, *slow)
