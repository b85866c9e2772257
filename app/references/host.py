"""The process that runs a user's reference. It answers in JSON, and leaves arrays as bytes in shared memory."""

import faulthandler
import json
import marshal
import math
import mmap
import os
import resource
import socket
import sys
import traceback
import types
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from app.sandbox.confine import limit_growth
from app.sandbox.fork_server import CHANNEL, MESSAGE_BYTES
from app.sandbox.kernel_host import READY
from ops.bounds import Allowance, UnboundedCallError, namespace
from ops.declare import Input
from ops.dtypes import Array
from ops.errors import ReferenceFaultError
from ops.evaluation import Sample
from ops.own.function import Function

FILE = "reference.py"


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
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, MESSAGE_BYTES, 1)
        if not message:
            return
        try:
            for descriptor in descriptors:
                memory = mmap.mmap(descriptor, 0)
                os.close(descriptor)
            reply = _task(memory[slice(*marshal.loads(message))])(memory)
        except BaseException as error:
            reply = _fault(error)
        channel.send(json.dumps(reply).encode())


@cache
def _entry(source: str, name: str) -> Any:
    module = sys.modules["reference"] = types.ModuleType("reference")
    vars(module)["__builtins__"] = namespace.builtins()
    exec(compile(source, FILE, "exec"), vars(module))
    if not callable(function := getattr(module, name, None)):
        raise ReferenceFaultError(f"the source defines no function {name}; name one in reference.entry")
    return function


@lru_cache(maxsize=8)
def _task(packed: bytes) -> Callable[[mmap.mmap], dict[str, Any]]:
    """What carries out an order. Blocks of one shape all come with the same one."""
    order = marshal.loads(packed)
    dtypes = {name: np.dtype(each) for name, each in order["dtypes"].items()}
    declared = tuple(Input(**each) for each in order["declared"])
    entry = _entry(order["source"], order["entry"])
    function = Function(entry, declared, np.dtype(order["dtype"]), dtypes, order["attrs"])
    given = {name: Slot(*each) for name, each in order["inputs"].items()}

    def survey(memory: mmap.mmap) -> dict[str, Any]:
        tensors = {name: slot.view(memory) for name, slot in given.items()}
        return {"survey": function.survey(**order["survey"], given=tensors).model_dump(mode="json")}

    if "survey" in order:
        return survey
    wanted = {name: [Slot(*each) for each in slots] for name, slots in order["outputs"].items()}
    case = function.case(
        {name: slot.shape for name, slot in given.items()} | {name: slots[0].shape for name, slots in wanted.items()}
    )
    allowance = Allowance(*order["allowance"])

    def evaluate(memory: mmap.mmap) -> dict[str, Any]:
        inputs = {name: slot.view(memory) for name, slot in given.items()}
        results: dict[str, Any]
        if order["wanted"] == "choices":
            return {"choices": case.choices(inputs, allowance, ())}
        if order["wanted"] == "expect":
            results = case.expect(inputs, allowance)
        else:
            sample = order["sample"] and Sample(*order["sample"])
            found = case.simulate(inputs, allowance, (), sample) if sample else case.reference(inputs)
            results = {name: [value] for name, value in found.items()}
        for name, slots in wanted.items():
            for slot, values in zip(slots, results[name], strict=True):
                slot.view(memory)[...] = values
        return {}

    return evaluate


def _fault(error: BaseException) -> dict[str, Any]:
    lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == FILE]
    text = f"{type(error).__name__}: {error}"
    # NumPy reports a refused float() as a ValueError of its own.
    refusal = error if isinstance(error, UnboundedCallError) else error.__cause__
    if isinstance(refusal, UnboundedCallError):
        text = f'{refusal}; or give a "tolerance", which needs no bound'
    elif isinstance(error, ReferenceFaultError):
        text = str(error)
    elif isinstance(error, SyntaxError) and error.filename == FILE:
        text, lines = f"{type(error).__name__}: {error.msg}", [error.lineno]
    text = " ".join(text[:1000].encode(errors="replace").decode().replace("\0", "").split())
    return {"error": text, "line": lines[-1] if lines else None}
