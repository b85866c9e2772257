"""Tensor expressions, which TVM compiles for the processor."""

from collections.abc import Sequence
from typing import Any

from app.backends.base import Parameter, Program, check_options
from app.backends.hosted import HostedBackend
from app.backends.python import DTYPE_NAMES, definition


class TvmBackend(HostedBackend):
    language = "tvm"
    suffix = "py"
    loader = "app.backends.runtimes.tvm"
    distribution = "apache-tvm"
    types = {name: name for name in DTYPE_NAMES}  # noqa: RUF012
    launch_fields = ()
    compiles_for_shapes = True

    def check(self, program: Program) -> None:
        check_options(
            program,
            r"opt_level=[0-3]|mcpu=[\w.-]+|(s_tir|tirx)\.[\w.]+=(true|false|\d{1,9})",
            "opt_level=0 to 3, mcpu=NAME, or a pass setting such as tirx.disable_vectorize=true",
        )

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        names = [each.name for each in parameters if each.name not in outputs]
        body = f"pass  # Return {' and '.join(outputs)}, as in te.compute(shape, lambda *at: ...)."
        return {"source": f"from tvm import te\n\n\n{definition(entry, names, body)}"}
