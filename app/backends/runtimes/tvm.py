"""Compiles a tensor-expression function to a shared library, and calls that."""

import ctypes
import inspect
import json
import sys
from pathlib import Path
from typing import Any

from app.backends.project import Project
from app.backends.runtimes.exchange import Order, Product, builder, read_artifact
from app.backends.runtimes.user_code import FILE, array_at, blamed, entry_of
from app.sandbox.kernel_host import Argument, Call, KernelFaultError, Launch, Load, clocked

# TVM imports PyTorch wherever it is installed, which takes seconds and is of no use here.
sys.modules["torch"] = None  # type: ignore[assignment]

import tvm
import tvm_ffi
from tvm import te

_SYMBOL = "kernel"
_DTYPE_CODE_AT = 20  # in dlpack.h's DLTensor: after the data pointer, the device and the rank
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@builder
def build(order: Order) -> Product:
    function = entry_of(Path(FILE).read_text(), order["entry"], order["defines"], Project(*order["project"]))
    options = dict(each.split("=") for each in order["flags"])
    target = {"kind": "llvm", "mcpu": options.pop("mcpu", None) or tvm.target.codegen.llvm_get_system_cpu()}
    level = int(options.pop("opt_level", 2))
    with blamed():
        program = _program(function, order).with_attr("global_symbol", _SYMBOL)
        if order["aliased"]:
            program = program.with_attr("tirx.noalias", False)
        config = {name: json.loads(value) for name, value in options.items()}
        with tvm.transform.PassContext(opt_level=level, config=config):
            module = tvm.compile(program, target=target).mod
        module.export_library("kernel.so", cc="cc")
    return Product({}, Path("kernel.so").read_bytes(), module.inspect_source())


def _program(function: Any, order: Order) -> Any:
    symbols = {
        size: te.var(size, "int64") for _, _, shape in order["inputs"] for size in shape if isinstance(size, str)
    }
    inputs = [
        te.placeholder([symbols.get(size, size) for size in shape], dtype, name)
        for name, dtype, shape in order["inputs"]
    ]
    named = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in named.values())
    settings = order["attrs"] | order["defines"]
    made = function(*inputs, **{name: value for name, value in settings.items() if takes_any or name in named})
    made = made.mod if isinstance(made, tvm.s_tir.Schedule) else made
    made = next(iter(made.functions.values())) if isinstance(made, tvm.IRModule) else made
    if isinstance(made, tvm.tirx.PrimFunc):
        return made
    outputs = list(made) if isinstance(made, tuple | list) else [made]
    if len(outputs) != len(order["outputs"]) or not all(isinstance(each, te.Tensor) for each in outputs):
        names = " and ".join(name for name, _, _ in order["outputs"])
        raise KernelFaultError(f"expected {order['entry']} to return {names} as tensors, a PrimFunc or a schedule")
    for output, (name, dtype, _) in zip(outputs, order["outputs"], strict=True):
        if str(output.dtype) != dtype:
            raise KernelFaultError(f"{name} is computed as {output.dtype}, expected {dtype}; add .astype({dtype!r})")
    # An input that is returned as it is still has to be copied.
    return te.create_prim_func(
        [*inputs, *(_copied(each) if any(map(each.same_as, inputs)) else each for each in outputs)]
    )


def _copied(tensor: Any) -> Any:
    return te.compute(tensor.shape, lambda *at: tensor(*at))


def open_device(address: str, sanitized: bool) -> Load:
    return _load


def _load(artifact: int) -> Launch:
    library = Path("kernel.so").absolute()
    library.write_bytes(read_artifact(artifact).binary)
    with blamed():
        function = tvm.runtime.load_module(str(library))[_SYMBOL]

    def launch(call: Call) -> int:
        tensors = [_tensor(each) for each in call.arguments]
        with blamed():
            return clocked(function, *tensors)

    return launch


def _tensor(argument: Argument) -> Any:
    """NumPy exports no bfloat16, so each tensor goes as unsigned integers and is then given its own type."""
    array = array_at(argument)
    capsule = array.view(f"u{array.itemsize}").__dlpack__()
    code = ctypes.c_uint8.from_address(_capsule_pointer(capsule, b"dltensor") + _DTYPE_CODE_AT)
    code.value = tvm_ffi.dtype(argument.dtype).type_code
    return tvm_ffi.from_dlpack(capsule)
