"""The process that runs a user's reference. It answers in JSON, and leaves arrays as bytes in shared memory."""

import faulthandler
import json
import marshal
import math
import mmap
import os
import resource
import socket
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from app.references.check import Check, names_in
from app.references.source import Source, function_in, one_line
from app.sandbox.confine import limit_growth
from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import READY
from app.sandbox.messages import MESSAGE_BYTES
from ops.bounds import Allowance, UnboundedCallError
from ops.declare import Input
from ops.dtypes import Array, DType, as_operand
from ops.errors import ReferenceFaultError, SpecError
from ops.evaluation import Sample
from ops.own.calling import Calling
from ops.own.description import MOST_MODULE_TENSORS, Budget
from ops.own.function import Function

MORE, LAST = b"+", b"."
"""Before each part of a reply."""

Reply = dict[str, Any]
Arrays = dict[str, Array]
Task = Callable[[Arrays], tuple[Reply, dict[str, Any]]]
"""From the inputs to a reply, and the arrays for each of the order's outputs."""


class Slot(NamedTuple):
    """Where an array lies in the shared memory."""

    offset: int
    shape: tuple[int, ...]
    dtype: str

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def view(self, memory: Any) -> Array:
        return np.ndarray(self.shape, self.dtype, memory, self.offset)


def main(confine: Callable[[], None], allowance: int) -> None:
    channel = socket.socket(fileno=CHANNEL)
    faulthandler.enable()  # the worker reads the line of a crash or a hang off its report
    limit_growth(resource.RLIMIT_AS, Path("/proc/self/statm").read_bytes(), allowance)
    confine()
    channel.send(READY)
    host = None
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, MESSAGE_BYTES, 1)
        if not message:
            return
        for descriptor in descriptors:
            memory = mmap.mmap(descriptor, 0)
            os.close(descriptor)
        source, order = (memory[slice(*each)] for each in marshal.loads(message))
        host = host or _Host(Source(*marshal.loads(source)))
        reply, room = json.dumps(host.answer(order, memory)).encode(), MESSAGE_BYTES - len(LAST)
        for start in range(0, len(reply), room):
            channel.send((MORE if start + room < len(reply) else LAST) + reply[start : start + room])


class _Host:
    """PyTorch is imported only for a reference that needs it, whose fork server has loaded it already."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._samples: list[Arrays] = []
        self._set_up = cache(self._set_up_process)
        self._loaded = cache(self._load)
        # Blocks of one shape all come with the same order.
        self._prepared = lru_cache(maxsize=8)(self._prepare)

    def answer(self, packed: bytes, memory: mmap.mmap) -> Reply:
        try:
            self._set_up()
            task, given, wanted = self._prepared(packed)
            reply, results = task({name: slot.view(memory) for name, slot in given.items()})
            for name, slots in wanted.items():
                for slot, values in zip(slots, results[name], strict=True):
                    slot.view(memory)[...] = values
        except BaseException as error:
            return _fault(error, self._source)
        return reply

    def _set_up_process(self) -> None:
        self._source.lay_out()
        if self._source.language == "torch":
            from app.references.pytorch.reference import fake_cuda_if_named

            fake_cuda_if_named(self._source)

    def _prepare(self, packed: bytes) -> tuple[Task, dict[str, Slot], dict[str, list[Slot]]]:
        kind, order, inputs, outputs = marshal.loads(packed)
        given = {name: Slot(*each) for name, each in inputs.items()}
        wanted = {name: [Slot(*each) for each in slots] for name, slots in outputs.items()}
        tasks = {
            "sizes": self._sizes,
            "describe": self._describe,
            "sample": self._sample,
            "survey": self._survey,
            "check": self._check,
        }
        if kind in tasks:
            return lambda inputs: tasks[kind](inputs, **order), given, wanted  # type: ignore[operator]
        shapes = {name: slot.shape for name, slot in given.items()} | {
            name: each[0].shape for name, each in wanted.items()
        }
        return self._evaluation(kind, shapes, **order), given, wanted

    def _load(self, calling: str | None, dtypes: tuple[tuple[str, DType], ...]) -> tuple[Any, Any]:
        """The entry as a function of arrays, and the check if there is one."""
        source, called = self._source, calling and Calling.model_validate_json(calling)
        module = source.run(called.sizes if called else {})
        entry, check = function_in(module, source.entry), source.check and function_in(module, source.check, "check")
        if called:
            from app.references.pytorch.reference import on_arrays

            entry = on_arrays(entry, called, dict(dtypes), names_in(check) if check else [])
        return entry, check

    def _functions(
        self, calling: str | None, declared: list[dict[str, Any]], dtype: str, dtypes: dict[str, str], attrs: Any
    ) -> tuple[Function, Check | None]:
        inputs, types = (
            tuple(Input(**each) for each in declared),
            {name: np.dtype(each) for name, each in dtypes.items()},
        )
        entry, check = self._loaded(calling, tuple((each.name, types[each.name]) for each in inputs if calling))
        if calling is None:
            function = Function(entry, inputs, np.dtype(dtype), types, attrs)
            return function, check and Check(self._source, check, attrs, lambda each: np.array(as_operand(each)))
        from app.references.pytorch.tensors import as_tensor

        # The attrs are part of its call already.
        function = Function(entry, inputs, np.dtype(dtype), types, {}, MOST_MODULE_TENSORS)
        return function, check and Check(self._source, check, attrs, as_tensor)

    def _sizes(self, _: Arrays, chosen: dict[str, int], budget: Any, limit: Any) -> tuple[Reply, Arrays]:
        from app.references.pytorch.reference import task_sizes

        return {"sizes": task_sizes(self._source, chosen, Budget(*budget), Budget(*limit))}, {}

    def _describe(self, inputs: Arrays, **asked: Any) -> tuple[Reply, Arrays]:
        from app.references.pytorch.describing import Describer
        from app.references.pytorch.target import Asked

        description, self._samples = Describer(self._source, Asked(inputs, **asked)).describe()
        return {"description": description.model_dump()}, {}

    def _sample(self, _: Arrays, number: int) -> tuple[Reply, dict[str, Any]]:
        sample, self._samples[number] = self._samples[number], {}
        return {}, {name: [each] for name, each in sample.items()}

    def _survey(self, inputs: Arrays, function: dict[str, Any], **wanted: Any) -> tuple[Reply, Arrays]:
        entry, check = self._functions(**function)
        survey = entry.survey(**wanted, given=inputs, checked_among=check.outputs_among if check else None)
        return {"survey": survey.model_dump(mode="json")}, {}

    def _check(self, tensors: Arrays, function: dict[str, Any], shapes: dict[str, Any]) -> tuple[Reply, Arrays]:
        """The outputs that `tensors` lacks are the reference's own."""
        entry, check = self._functions(**function)
        assert check is not None
        if tensors.keys() != shapes.keys():
            own = entry.case(shapes).reference(tensors)
            tensors = tensors | {name: each.astype(entry.dtypes[name]) for name, each in own.items()}
        violation = check.violation(tensors)
        return {"violation": violation and violation.model_dump()}, {}

    def _evaluation(self, kind: str, shapes: Any, function: dict[str, Any], allowance: Any, sample: Any) -> Task:
        case, allowance = self._functions(**function)[0].case(shapes), Allowance(*allowance)

        def evaluate(inputs: Arrays) -> tuple[Reply, dict[str, Any]]:
            if kind == "choices":
                return {"choices": case.choices(inputs, allowance, ())}, {name: [0] for name in case.outputs}
            if kind == "expect":
                return {}, case.expect(inputs, allowance)
            found = case.simulate(inputs, allowance, (), Sample(*sample)) if sample else case.reference(inputs)
            return {}, {name: [value] for name, value in found.items()}

        return evaluate


def _fault(error: BaseException, source: Source) -> Reply:
    text = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
    # NumPy reports a refused float() as a ValueError of its own.
    refusal = error if isinstance(error, UnboundedCallError) else error.__cause__
    if isinstance(refusal, UnboundedCallError):
        text = f'{refusal}; or give a "tolerance", which needs no bound'
    elif isinstance(error, ReferenceFaultError):
        text = str(error)
    elif isinstance(error, SpecError):
        return {"error": one_line(error.message), "field": one_line(error.field)}
    place = source.place_in_files(error)
    return {"error": one_line(f"in {place}: {text}" if place else text), "line": source.line_of(error)}
