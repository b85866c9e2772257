"""Taking over PyTorch's ops: views, in-place and out= forms, and decompositions. Subclasses compute the rest."""

import abc
import contextlib
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from ops.errors import ReferenceFaultError
from ops.own.aten import faults, layouts
from ops.own.aten.layouts import Layout
from ops.own.aten.rules import REWRITES, RULES
from ops.own.aten.tensors import Hollow
from ops.own.nesting import among, replaced

aten = torch.ops.aten


def name_of(op: Any) -> str:
    return str(op._opname if op.namespace == "aten" else f"{op.namespace}.{op._opname}")


@cache
def _is_composite(op: Any) -> bool:
    return bool(op._can_decompose())


class Dispatch(TorchDispatchMode, abc.ABC):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._constants: dict[int, tuple[Any, Any]] = {}
        self._decomposing: list[Any] = []
        self._copies_of_bits: set[Any] = set()

    @abc.abstractmethod
    def constant(self, whole: Any) -> Any:
        """The storage for a real, flat tensor."""

    @abc.abstractmethod
    def write(self, target: Hollow, source: Hollow) -> None:
        """They have the same shape and dtype."""

    @abc.abstractmethod
    def mapped(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        """An op that has a rule."""

    @abc.abstractmethod
    def unmapped(self, op: Any, args: Any, options: dict[str, Any]) -> Any: ...

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would import its compiler

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Without the fused ops that PyTorch has for whole recurrent and transformer layers."""
        had_onednn, had_fast_path = torch._C._get_mkldnn_enabled(), torch.backends.mha.get_fastpath_enabled()
        torch._C._set_mkldnn_enabled(False)
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            with self:
                yield
        finally:
            torch._C._set_mkldnn_enabled(had_onednn)
            torch.backends.mha.set_fastpath_enabled(had_fast_path)

    def hollow(self, tensor: Any) -> Any:
        """A real tensor is a constant. Writes to it last for this evaluation only."""
        if isinstance(tensor, Hollow):
            return tensor
        memory = tensor.untyped_storage()
        if memory._cdata not in self._constants:
            whole = torch.empty(0, dtype=tensor.dtype).set_(memory)
            self._constants[memory._cdata] = (memory, self.constant(whole))
        return Hollow(self._constants[memory._cdata][1], Layout.of(tensor))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options, name = kwargs or {}, name_of(op)
        if op.namespace == "profiler":
            return op(*args, **options)
        if name in REWRITES:
            with self:
                return REWRITES[name](*args, **options)
        if _is_composite(op):  # autograd would have done so, but is off
            with self:
                return op.decompose(*args, **options)
        if layouts.is_view(op):
            return self._view(op, args, options)
        if op._schema.is_mutable and (result := self._mutation(op, args, options)) is not NotImplemented:
            return result
        if name in RULES:
            return self.mapped(op, *replaced(self.hollow, (args, options)))
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise faults.random_op(name)
        decomposition = decomposition_table.get(op) or getattr(op, "impl_aten", None)
        if decomposition and op not in self._decomposing:
            self._decomposing.append(op)
            try:
                with self:
                    if (result := decomposition(*args, **options)) is not NotImplemented:
                        return result
            finally:
                self._decomposing.pop()
        return self.unmapped(op, *replaced(self.hollow, (args, options)))

    def _view(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        base, in_place = args[0], torch.Tag.inplace_view in op.tags
        if in_place and not isinstance(base, Hollow):
            return op(*args, **options)
        if op is aten.view.dtype and args[1] != base.dtype:
            bits = self.unmapped(op, (self.hollow(base), args[1]), options)
            self._copies_of_bits.add(bits.held)
            return bits
        if name_of(op) in ("set_", "resize_", "resize_as_"):
            raise ReferenceFaultError(f"{name_of(op)} swaps a tensor's memory; make a new tensor instead")
        held = self.hollow(base).held
        views = replaced(lambda each: Hollow(held, each), layouts.of_results(op, args, options), Layout)
        if in_place:
            base.become(views)
        return base if in_place else views

    def _mutation(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        """As the op's functional form, and a write."""
        name, outs = name_of(op), [each.name for each in op._schema.arguments if each.is_out]
        functional = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise faults.random_op(name)
        if not (outs or functional != name) or not hasattr(aten, functional):
            return NotImplemented
        targets = [options[each] for each in outs] if outs else [args[0]]
        with self:
            if name == "copy_":  # without reading the target, so that a loop can fill it in linear time
                results = args[1].to(args[0].dtype).expand(args[0].shape)
            else:
                results = getattr(aten, functional)(*args, **{key: options[key] for key in options.keys() - outs})
        for target, result in zip(among(targets), among(results), strict=True):
            if outs and target.shape != result.shape and isinstance(target, Hollow):
                with self:
                    target.become(torch.empty(result.shape, dtype=target.dtype))
            self._store(name, self.hollow(target), result)
        return None if not op._schema.returns else targets[0] if len(targets) == 1 else tuple(targets)

    def _store(self, name: str, target: Hollow, result: Any) -> None:
        if target.shape != result.shape or not torch.can_cast(result.dtype, target.dtype):
            given, wanted = (f"{each.dtype} {list(each.shape)}" for each in (result, target))
            raise ReferenceFaultError(f"{name} can't store a result of {given} in a tensor of {wanted}")
        if target.held in self._copies_of_bits:
            raise ReferenceFaultError(f"{name} writes through view(dtype); compute the bits first, and view them last")
        if result.dtype != target.dtype:
            with self:
                result = result.to(target.dtype)
        self.write(target, self.hollow(result))
