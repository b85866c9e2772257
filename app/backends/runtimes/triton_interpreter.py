"""Runs a Triton function in Triton's interpreter, straight on the tensors between their guard pages."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle, interpreter_builder

from app.backends.runtimes.exchange import read_artifact
from app.backends.runtimes.triton_signature import fitted, type_of
from app.backends.runtimes.user_code import blamed
from app.sandbox.kernel_host import Argument, Call, DeviceError, KernelFaultError, Launch, Load, clocked

_TF32_BITS = np.uint32(0xFFFFE000)
_full_precision_dot = InterpreterBuilder.create_dot
_patch_tensor = interpreter._patch_lang_tensor


def _dot(builder: Any, a: Any, b: Any, total: Any, input_precision: Any, *others: Any) -> Any:
    """On a GPU, tl.dot cuts float32 operands to tf32 unless told otherwise. The interpreter would hide that."""
    if input_precision.name == "TF32" and a.data.dtype == np.float32:
        a, b = (TensorHandle((each.data.view(np.uint32) & _TF32_BITS).view(np.float32), each.dtype) for each in (a, b))
    return _full_precision_dot(builder, a, b, total, input_precision, *others)


def _patch_tensor_and_index(tensor: Any, scope: Any) -> None:
    """Triton 3.6 takes a loop's bound with int() of an array of one element, which NumPy refuses since 2.4."""
    _patch_tensor(tensor, scope)
    tensor.__index__ = lambda scalar: int(scalar.handle.data.item())


def open_device(address: str, sanitized: bool) -> Load:
    InterpreterBuilder.create_dot = _dot
    interpreter._patch_lang_tensor = _patch_tensor_and_index
    # Outside debug mode, it would test each integer operation for overflow and then ignore the outcome.
    interpreter_builder.options = replace(interpreter_builder.options, sanitize_overflow=False)
    np.seterr(all="ignore")
    return _load


def _load(artifact: int) -> Launch:
    order, source, _ = read_artifact(artifact)
    function, passed, constants = fitted(source.decode(), order)

    def launch(call: Call) -> int:
        values = dict(zip(passed, map(_value, call.arguments), strict=True))
        try:
            with blamed():
                return clocked(partial(function[call.grid], **values, **constants))
        except KernelFaultError as fault:
            if fault.obstacle or str(fault).startswith(AssertionError.__name__):
                raise
            # The source has compiled, so anything else is a gap in the interpreter, such as libdevice.
            raise DeviceError(
                f"Triton's interpreter can't run line {fault.line}, which needs a GPU: {fault}"
            ) from fault

    return launch


def _value(argument: Argument) -> Any:
    """Already in the interpreter's own form, so that it neither copies a tensor nor guesses a scalar's type."""
    is_tensor = argument.shape is not None
    kind = tl.str_to_ty(type_of(argument.dtype, is_tensor=is_tensor), None)
    return tl.tensor(TensorHandle(np.array([argument.value], "uint64" if is_tensor else argument.dtype), kind), kind)
