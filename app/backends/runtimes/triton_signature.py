"""Fitting a request's args and defines to a Triton function."""

import inspect
from typing import Any

import triton.language as tl
from triton.runtime import KernelInterface

from app.backends.project import Project
from app.backends.runtimes.exchange import MISFIT, MULTIPLE_OF_16, ONE, Order
from app.backends.runtimes.user_code import entry_of
from app.sandbox.kernel_host import KernelFaultError

_TYPES = {"bool": "u1", "bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}
_SCALARS = (*(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)), "float32", "float64")


def _type_of(dtype: str, *, is_tensor: bool) -> str:
    name = _TYPES.get(dtype) or dtype.replace("uint", "u").replace("int", "i").replace("float", "fp")
    return f"*{name}" if is_tensor else name


def converted_to(function: Any, name: str, *, is_tensor: bool) -> str | None:
    """The dtype that a scalar's annotation gives it, as `stride: tl.int64` does."""
    annotation = function.params[function.arg_names.index(name)].annotation_type
    return (
        None if is_tensor else next((each for each in _SCALARS if _type_of(each, is_tensor=False) == annotation), None)
    )


def fitted(source: str, order: Order) -> tuple[Any, list[str], dict[str, Any]]:
    """The function, the parameters that `args` fill, and the values of the others."""
    function = entry_of(source, order["entry"], {}, Project(*order["project"]))
    if not isinstance(function, KernelInterface):
        raise KernelFaultError(f"expected {order['entry']} to be a @triton.jit function")
    # Under @triton.autotune or @triton.heuristics, the defines say which variant is meant.
    while isinstance(function.fn, KernelInterface):
        function = function.fn
    passed: list[str] = []
    constants: dict[str, Any] = {}
    forms = list(order["forms"])
    for name, parameter in inspect.signature(function.fn).parameters.items():
        if name in order["defines"]:
            value = order["defines"][name]
            constants[name] = getattr(tl, value[3:], value) if str(value).startswith("tl.") else value
        elif "constexpr" not in str(parameter.annotation) and forms:
            if forms.pop(0) is None:
                constants[name] = None
            else:
                passed.append(name)
        elif parameter.default is not parameter.empty:
            constants[name] = parameter.default
        else:
            raise KernelFaultError(f"{MISFIT}: {name} is in neither kernel.args nor kernel.defines")
    if forms:
        raise KernelFaultError(
            f"{MISFIT}: {len(order['forms'])} args for {len(order['forms']) - len(forms)} parameters"
        )
    return function, passed, constants


def specialised(
    function: Any, passed: list[str], order: Order
) -> tuple[dict[str, str], dict[str, int], dict[tuple[int], Any]]:
    """As Triton's launcher has them: the signature, the arguments that become the constant 1, and the attributes."""
    signature = dict.fromkeys(function.arg_names, "constexpr")
    ones, divisible = {}, {}
    for name, (_, dtype, is_tensor), assumed in zip(passed, order["parameters"], order["specialisation"], strict=True):
        position = function.arg_names.index(name)
        declared = function.params[position]
        if assumed == ONE and not (declared.do_not_specialize or declared.annotation_type):
            ones[name] = 1
            continue
        signature[name] = _type_of(converted_to(function, name, is_tensor=is_tensor) or dtype, is_tensor=is_tensor)
        if assumed == MULTIPLE_OF_16 and not (declared.do_not_specialize or declared.do_not_specialize_on_alignment):
            divisible[position,] = [["tt.divisibility", 16]]
    return signature, ones, divisible
