"""Running PyTorch code for its values, and their bounds or noise."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from ops.bounds import Bounded, UnboundedCallError
from ops.dtypes import Array, DType, Tensor, as_operand, format_of, is_float, widened
from ops.own.aten import TorchFunction, faults, gradients, layouts, unmapped
from ops.own.aten.dispatch import Dispatch, name_of
from ops.own.aten.layouts import Layout
from ops.own.aten.rules import EXACT, RULES
from ops.own.aten.tensors import Hollow, Storage, as_array, in_reals, numpy_dtype, torch_dtype
from ops.own.nesting import among, replaced

_CASTS = ("_to_copy", "copy")


def interpret(function: TorchFunction, inputs: Mapping[str, Tensor], dtypes: Mapping[str, DType]) -> dict[str, Tensor]:
    bounded = next((each for each in inputs.values() if isinstance(each, Bounded)), None)
    interpreter = _Interpreter(bounded, {np.dtype(dtypes[name]) for name in inputs})
    tensors = {}
    for name, each in inputs.items():
        layout = Layout.contiguous(each.shape, torch_dtype(dtypes[name]))
        tensors[name] = Hollow(Storage(interpreter.lifted(each), layout), layout)
    with np.errstate(all="ignore"):
        with interpreter.running():
            results = function(tensors)
        return {name: interpreter.result(each) for name, each in results.items()}


def _read(tensor: Hollow) -> Tensor:
    return tensor.held.read(Layout.of(tensor))


class _Interpreter(Dispatch):
    def __init__(self, like: Bounded | None, input_dtypes: set[DType]) -> None:
        """`like` is None for plain arrays."""
        super().__init__()
        self._like = None if like is None else Bounded(0.0, None, like.arithmetic)
        self._input_dtypes = input_dtypes
        self._lost_bound = False
        """Python has been given a number that a rounding may change."""

    def lifted(self, content: Any) -> Tensor:
        if isinstance(content, Bounded):
            return content
        array = as_operand(np.asarray(content))
        if self._like is None:
            return array
        return self._like.lift(array) if array.dtype.kind == "f" else Bounded(array, None, self._like.arithmetic)

    def result(self, tensor: Any) -> Tensor:
        content = _read(self.hollow(tensor))
        if not isinstance(content, Bounded):
            return np.array(content)
        return Bounded(content.value, np.array(np.inf), content.arithmetic) if self._lost_bound else content

    def constant(self, whole: Any) -> Storage:
        return Storage(self.lifted(as_array(whole)), Layout.of(whole))

    def write(self, target: Hollow, source: Hollow) -> None:
        target.held.write(Layout.of(target), _read(source))

    def mapped(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        name = name_of(op)
        found = None if layouts.is_shaped_by_values(op, args) else layouts.of_results(op, args, options)
        is_complex = any(each.dtype.is_complex for each in (*among(args), *among(found, Layout)))
        if is_complex or any(isinstance(each, complex) for each in args):
            return self.unmapped(op, args, options)
        given, named = replaced(_read, (args, options))
        try:
            results = RULES[name](*given, **named)
        except UnboundedCallError:  # as for an index that a rounding may change
            results = NotImplemented
        if results is NotImplemented:
            return self.unmapped(op, args, options)
        found = found or Layout.contiguous(results.shape, args[0].dtype)
        if self._like is not None and torch._C._current_graph_task_id() >= 0:
            results = gradients.beside_special_values(op, list(among(given, Bounded)), results)
        return self._tensors(results, found, name)

    def unmapped(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        tensors = list(among((args, options)))
        operands = [_read(each) for each in tensors]
        if op._schema.is_mutable:
            raise faults.unknown_op(name_of(op), "it writes to its arguments")
        results, found = unmapped.evaluate(op, args, options, operands)
        if not any(among(found, Layout)):
            self._lost_bound |= any(isinstance(each, Bounded) and not each.is_exact for each in operands)
            return results
        return self._tensors(results, found, name_of(op))

    def _tensors(self, results: Any, found: Any, name: str) -> Any:
        if isinstance(found, tuple) and not isinstance(found, Layout):
            return tuple(self._tensors(*each, name) for each in zip(results, found, strict=True))
        if found is None:
            return None
        layout = found.dense
        stored = partial(self._stored, results, in_reals(layout), name)
        return Hollow(Storage(stored if callable(results) else stored(), layout), layout)

    def _stored(self, result: Any, layout: Layout, name: str) -> Tensor:
        content, dtype = self.lifted(result() if callable(result) else result), numpy_dtype(layout.dtype)
        if not is_float(dtype):
            content = _as_whole(content, dtype)
        elif name in _CASTS and (dtype.itemsize == 1 or (dtype.itemsize == 2 and dtype not in self._input_dtypes)):
            content = _converted(content, dtype)
        else:
            content = content if content.dtype.kind == "f" else content.astype(np.float64)
            if isinstance(content, Bounded) and name not in EXACT:
                content = _rounded_to(content, dtype, named=name in _CASTS)
        return content if content.shape == layout.shape else np.broadcast_to(content, layout.shape)


def _as_whole(content: Tensor, dtype: DType) -> Tensor:
    if content.dtype == dtype:
        return content
    return content.astype(dtype) if isinstance(content, Bounded) else as_operand(content.astype(dtype))


def _converted(content: Tensor, dtype: DType) -> Tensor:
    """To a float8, or a 16-bit float that no input has. That rounding is the point, so a kernel may not skip it."""
    if isinstance(content, Bounded):
        return content.astype(dtype)
    rounded: Array = np.asarray(content).astype(np.float64).astype(dtype)
    return widened(rounded)


def _rounded_to(content: Bounded, dtype: DType, *, named: bool) -> Bounded:
    """A kernel may round where the reference does, and overflow there. A strict one only where a cast says so."""
    form, arithmetic = format_of(dtype), content.arithmetic
    if form.digits < arithmetic.step.digits:
        if not (named or arithmetic.simulation or form.digits < arithmetic.tensors.digits):
            return content
        content = content.narrowed(form)
    if dtype != np.float16:
        return content
    if arithmetic.simulation:
        return content.unknown_where(np.isfinite(content.value) & (np.abs(content.value) > form.largest))
    return content.within_range(form)
