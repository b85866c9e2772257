"""The worker's side of the confined processes that run a user's reference."""

import contextlib
import marshal
import os
import re
import signal
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from app.backends.hosted import python_needs
from app.backends.runtimes import reference
from app.backends.runtimes.reference import FILE, Slot
from app.sandbox.arena import Arena
from app.sandbox.children import NUMPY_ENVIRONMENT, OverLimitError, SandboxError
from app.sandbox.kernel_host import READY
from app.schemas.request import VerifyRequest
from app.worker.workshop import Workshop
from ops.bounds import Arithmetic
from ops.dtypes import Array, is_float
from ops.errors import ReferenceFaultError
from ops.layout import Shape
from ops.own.case import UNCUT_BYTES_PER_ELEMENT, OwnCase, Survey
from ops.own.function import check_size

_START_TIMEOUT_S = 60
_LEAST_TIMEOUT_S = 5
_REPORT_TIMEOUT_S = 1


class _Reply(BaseModel):
    survey: Survey | None = None
    error: str | None = None
    line: int | None = None


class _Process:
    def __init__(self, workshop: Workshop) -> None:
        settings = workshop.settings
        caches = {
            name: os.environ[name] for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME") if name in os.environ
        }
        needs = python_needs(f"{reference.__name__}_warm_up", environment=NUMPY_ENVIRONMENT | caches)
        self._child = workshop.jail.start(reference.__name__, needs, settings.kernel_memory + settings.max_tensor_bytes)
        self._arena, self._shared = Arena(), False
        with contextlib.suppress(TimeoutError):
            if self._child.receive(_START_TIMEOUT_S) == READY:
                return
        self.close()
        raise SandboxError(f"the reference's process did not start: {self._child.stderr.text.strip()}")

    @property
    def memory(self) -> Array:
        return self._arena.bytes

    def ask(self, order: Mapping[str, Any], arrays: Mapping[Slot, Array], end: int, timeout_s: float) -> _Reply:
        """The order goes behind the arrays, which reach to `end`."""
        packed = np.frombuffer(marshal.dumps(dict(order)), np.uint8)
        if end + packed.size > self._arena.size:
            self._arena.close()
            self._arena, self._shared = Arena(end + packed.size), False
        self.memory[end : end + packed.size] = packed
        for slot, array in arrays.items():
            slot.view(self.memory)[...] = array
        self._child.send((end, end + packed.size), [] if self._shared else [self._arena.descriptor])
        self._shared = True
        try:
            if answer := self._child.receive(timeout_s):
                return _Reply.model_validate_json(answer)
            code = self._child.end()
            problem = f"its process ended with {signal.strsignal(-code) if code < 0 else f'exit code {code}'}"
        except TimeoutError:
            problem = f"it did not finish within {timeout_s:g} s (timeout_s sets that)"
            os.kill(self._child.pid, signal.SIGABRT)
            with contextlib.suppress(TimeoutError, OverLimitError):
                self._child.receive(_REPORT_TIMEOUT_S)
        except OverLimitError as error:
            problem = f"it {error}"
        except ValidationError:
            problem = "it wrote to a descriptor not its own"
        self._child.end()
        lines = re.findall(rf'most recent call first.*?"{FILE}", line (\d{{1,9}})', self._child.stderr.text, re.DOTALL)
        raise ReferenceFaultError(problem, int(lines[0]) if lines else None, fatal=True)

    def close(self) -> None:
        self._child.end()
        self._arena.close()


class ConfinedReference:
    """One job's reference. Each thread that needs it at the same time gets a process of its own."""

    def __init__(self, request: VerifyRequest, workshop: Workshop) -> None:
        self._request = request
        self._workshop = workshop
        self._idle: list[_Process] = []
        self._surveys: dict[str, Survey] = {}

    def survey(self, case: OwnCase, *, thorough: bool) -> Survey:
        shapes = {name: case.shapes[name] for name in case.inputs}
        most = self._workshop.settings.max_tensor_bytes // UNCUT_BYTES_PER_ELEMENT
        wanted = {
            "shapes": shapes,
            "most_elements": most,
            "thorough": thorough,
            "bounded": self._request.tolerance is None,
        }
        if (key := repr((wanted, case.attrs))) not in self._surveys:
            survey = self._ask(case, {"survey": wanted}, {}, {})[0].survey
            if survey is None:
                raise ReferenceFaultError("it wrote to a descriptor not its own", fatal=True)
            # That process checks this too, but the worker's memory must not rest on its word.
            check_size([survey.uncut(name, shape) for name, shape in (shapes | survey.shapes).items()], most)
            self._surveys[key] = survey
        return self._surveys[key]

    def evaluate(
        self, case: OwnCase, inputs: Mapping[str, Array], arithmetic: Arithmetic | None
    ) -> dict[str, tuple[Array, ...]]:
        slots: list[Slot] = []

        def placed(shape: Shape, dtype: str) -> Slot:
            slots.append(Slot(slots[-1].end // 64 * 64 + 64 if slots else 0, shape, dtype))
            return slots[-1]

        given = {name: placed(inputs[name].shape, inputs[name].dtype.name) for name in case.inputs}
        wanted = {
            name: [placed(shape, "float64" if is_float(case.dtypes[name]) else "int64")]
            + ([placed(shape, "float64")] if arithmetic else [])
            for name, shape in case.output_shapes(inputs).items()
        }
        order = {
            "inputs": {name: tuple(slot) for name, slot in given.items()},
            "outputs": {name: [*map(tuple, each)] for name, each in wanted.items()},
            "precision": arithmetic and arithmetic.precision,
        }
        return self._ask(case, order, {slot: inputs[name] for name, slot in given.items()}, wanted)[1]

    def _ask(
        self, case: OwnCase, order: dict[str, Any], given: Mapping[Slot, Array], wanted: Mapping[str, list[Slot]]
    ) -> tuple[_Reply, dict[str, tuple[Array, ...]]]:
        assert self._request.reference is not None
        order = order | {
            "source": self._request.reference.source.removeprefix("\ufeff"),
            "entry": self._request.reference.entry,
            "declared": [vars(each) for each in case.op.inputs],
            "dtype": case.dtype.name,
            "dtypes": {name: each.name for name, each in case.dtypes.items()},
            "attrs": dict(case.attrs),
        }
        end = max((slot.end for slots in wanted.values() for slot in slots), default=0)
        try:
            process = self._idle.pop()
        except IndexError:
            process = _Process(self._workshop)
        try:
            reply = process.ask(order, given, end, max(self._request.timeout_s, _LEAST_TIMEOUT_S))
        except BaseException:
            process.close()
            raise
        results = {name: tuple(slot.view(process.memory).copy() for slot in slots) for name, slots in wanted.items()}
        self._idle.append(process)
        if reply.error is not None:
            raise ReferenceFaultError(reply.error, reply.line)
        return reply, results

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
