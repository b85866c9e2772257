"""What the languages that descend from C share."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from app.backends.base import Backend, Define, Parameter

STDINT = {f"{sign}int{width}": f"{sign}int{width}_t" for sign in ("", "u") for width in (8, 16, 32, 64)}
_SIGNED = {"int8": "char", "int16": "short", "int32": "int", "int64": "long"}
OPENCL_NUMBERS = {
    **_SIGNED,
    **{f"u{dtype}": f"u{name}" for dtype, name in _SIGNED.items()},
    **{"float16": "half", "float32": "float", "float64": "double"},
}


def literal(value: Define) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float) and not math.isfinite(value):
        return '__builtin_nan("")' if math.isnan(value) else f"({'-' if value < 0 else ''}__builtin_huge_val())"
    return value if isinstance(value, str) else json.dumps(value)


def directives(defines: Mapping[str, Define]) -> str:
    """For CUDA and OpenCL, which always have NAN and INFINITY but need not have GCC's built-in functions."""
    named = {"nan": "NAN", "inf": "INFINITY", "-inf": "(-INFINITY)"}
    return "".join(f"#define {name} {named.get(repr(value)) or literal(value)}\n" for name, value in defines.items())


def empty_definition(
    backend: Backend, opening: str, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str], space: str = ""
) -> dict[str, Any]:
    """A starter kernel. Its element types are defines, so that it follows the request's dtypes.

    `space` is the pointers' address space.
    """
    types = {each.name: f"{each.name.upper()}_T" for each in parameters if each.is_tensor}

    def declared(each: Parameter) -> str:
        if not each.is_tensor:
            return f"{backend.type_name(each.dtype)} {each.name}"
        return f"{space}{'' if each.name in outputs else 'const '}{types[each.name]} *{each.name}"

    lines = (parameters[at : at + 4] for at in range(0, len(parameters), 4))
    signature = ",\n    ".join(", ".join(map(declared, line)) for line in lines)
    body = f"// Write every element of {' and '.join(outputs)}."
    return {
        "source": f"{opening}void {entry}(\n    {signature}) {{\n  {body}\n}}\n",
        "defines": {macro: f"={name}.ctype" for name, macro in types.items()},
    }
