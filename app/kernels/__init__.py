"""The bundled kernels: `<op>.c`, launched as `launch.toml` says. They share no code with the references."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from app.schemas.request import Kernel
from ops import Case
from ops.dtypes import is_float

_FOLDER = Path(__file__).parent


@cache
def _launches() -> dict[str, Any]:
    return tomllib.loads((_FOLDER / "launch.toml").read_text())


@cache
def _source(op: str) -> str:
    return (_FOLDER / f"{op}.c").read_text()


def is_bundled(op: str) -> bool:
    return op in _launches()


def bundled(case: Case) -> Kernel:
    """Each tensor's element type is the macro `T_<name>`, and `NUMBER` is the type to compute in."""
    name = case.op.name
    doubles = any(dtype.name == "float64" for dtype in case.dtypes.values())
    number = "int64_t" if not is_float(case.dtype) else "double" if doubles else "float"
    return Kernel(
        source=_source(name),
        entry=name,
        args=_launches()[name]["args"],
        defines={"NUMBER": number} | {f"T_{tensor}": f"={tensor}.ctype" for tensor in case.dtypes},
        # Without the processor's own instructions, float16 conversions are library calls.
        options=["-O3", "-march=native"],
    )
