"""The bundled kernels: `<op>.c` and `<language>/<op>.*`, launched as `launch.toml` says. They share no code with the
references."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from app.schemas.kernel import Kernel
from ops import Case
from ops.dtypes import is_float

_FOLDER = Path(__file__).parent
_FILES = {"c": "{}.c", "cuda": "cuda/{}.cu", "triton": "triton/{}.py", "opencl": "opencl/{}.cl", "tvm": "tvm/{}.py"}
_NUMBERS = {
    "c": ("int64_t", "double", "float"),
    "cuda": ("int64_t", "double", "float"),
    "opencl": ("long", "double", "float"),
    "triton": ("tl.int64", "tl.float64", "tl.float32"),
    "tvm": ("int64", "float64", "float32"),
}


@cache
def _launches() -> dict[str, Any]:
    return tomllib.loads((_FOLDER / "launch.toml").read_text())


@cache
def _source(op: str, language: str) -> str:
    return (_FOLDER / _FILES[language].format(op)).read_text()


def is_bundled(op: str) -> bool:
    return op in _launches()


def languages(op: str) -> list[str]:
    return list(_languages(op)) if is_bundled(op) else []


@cache
def _languages(op: str) -> tuple[str, ...]:
    return tuple(language for language, name in _FILES.items() if (_FOLDER / name.format(op)).exists())


def bundled(case: Case, language: str = "c") -> Kernel:
    """Each tensor's element type is the macro `T_<name>`, and `NUMBER` is the type to compute in."""
    name = case.op.name
    integer, double, single = _NUMBERS[language]
    doubles = any(dtype.name == "float64" for dtype in case.dtypes.values())
    defines: dict[str, Any] = {"NUMBER": integer if not is_float(case.dtype) else double if doubles else single}
    kernel: dict[str, Any] = {"language": language, "source": _source(name, language), "entry": name}
    types = {f"T_{tensor}": f"={tensor}.ctype" for tensor in case.dtypes}
    if language == "tvm":
        return Kernel(**kernel, defines=defines | types)
    if language == "triton":
        defines["BLOCK"], kernel["grid"] = 1024, [f"cdiv({case.outputs[0]}.size, BLOCK)"]
    else:
        defines |= types
    if language == "c":
        # Without the processor's own instructions, float16 conversions are library calls.
        kernel["options"] = ["-O3", "-march=native"]
    return Kernel(**kernel, args=_launches()[name]["args"], defines=defines)
