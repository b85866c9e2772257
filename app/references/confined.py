"""The worker's side of the confined processes that run a user's reference."""

import contextlib
import marshal
import os
import re
import signal
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from app.backends.hosted import python_needs
from app.references import host
from app.references.host import FILE, Slot
from app.sandbox.arena import Arena
from app.sandbox.children import NUMPY_ENVIRONMENT, SandboxError
from app.sandbox.jail import Jail
from app.sandbox.kernel_host import READY
from app.sandbox.limits import OverLimitError
from app.schemas.request import Request
from app.settings import Settings
from ops import Case, Expected
from ops.blocks import Region
from ops.bounds import Allowance
from ops.bounds.arithmetic import DEFAULT
from ops.bounds.array import Choices
from ops.dtypes import Array, is_float
from ops.errors import ReferenceFaultError
from ops.evaluation import Sample
from ops.layout import Free, Shape
from ops.own.case import UNCUT_BYTES_PER_ELEMENT, OwnCase, Survey
from ops.own.function import check_size

_START_TIMEOUT_S = 60
_LEAST_TIMEOUT_S = 5
_REPORT_TIMEOUT_S = 1


class _Reply(BaseModel):
    survey: Survey | None = None
    choices: dict[str, Choices] = {}
    error: str | None = None
    line: int | None = None


class _Order(NamedTuple):
    packed: bytes
    given: Mapping[str, Slot]
    wanted: Mapping[str, list[Slot]]
    end: int
    """Of the arrays. The order lies behind them."""


class _Process:
    def __init__(self, jail: Jail, settings: Settings) -> None:
        caches = {
            name: os.environ[name] for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME") if name in os.environ
        }
        needs = python_needs("app.references.warm_up", environment=NUMPY_ENVIRONMENT | caches)
        self._child = jail.start(host.__name__, needs, settings.kernel_memory + settings.max_tensor_bytes)
        self._arena, self._shared = Arena(), False
        with contextlib.suppress(TimeoutError):
            if self._child.receive(_START_TIMEOUT_S) == READY:
                return
        self.close()
        raise SandboxError(f"the reference's process did not start: {self._child.stderr.text.strip()}")

    @property
    def memory(self) -> Array:
        return self._arena.bytes

    def ask(self, order: _Order, inputs: Mapping[str, Array], timeout_s: float) -> _Reply:
        start, stop = order.end, order.end + len(order.packed)
        if stop > self._arena.size:
            self._arena.close()
            self._arena, self._shared = Arena(stop), False
        self.memory[start:stop] = np.frombuffer(order.packed, np.uint8)
        for name, slot in order.given.items():
            slot.view(self.memory)[...] = inputs[name]
        self._child.send((start, stop), [] if self._shared else [self._arena.descriptor])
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

    def __init__(self, request: Request, jail: Jail, settings: Settings, background: Executor) -> None:
        self._request = request
        self._jail = jail
        self._settings = settings
        self._background = background
        self._idle: list[_Process] = []
        self._surveys: dict[str, Survey] = {}
        self._orders: dict[object, _Order] = {}

    def survey(self, case: OwnCase, *, thorough: bool) -> Survey:
        shapes = {name: case.shapes[name] for name in case.inputs}
        most = self._settings.max_tensor_bytes // UNCUT_BYTES_PER_ELEMENT
        wanted = {
            "shapes": shapes,
            "most_elements": most,
            "thorough": thorough,
            "bounded": self._request.tolerance is None,
        }
        if (key := repr((wanted, case.attrs))) not in self._surveys:
            slots: list[Slot] = []
            given = {name: _placed(slots, each.shape, each.dtype.name) for name, each in case.given.items()}
            survey = self._ask(self._order(case, {"survey": wanted}, given, {}), case.given)[0].survey
            if survey is None:
                raise ReferenceFaultError("it wrote to a descriptor not its own", fatal=True)
            # That process checks this too, but the worker's memory must not rest on its word.
            check_size([survey.uncut(name, shape) for name, shape in (shapes | survey.shapes).items()], most)
            self._surveys[key] = survey
        return self._surveys[key]

    def expect(
        self, case: Case, inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Expected]:
        return {name: Expected(*each) for name, each in self._evaluate(case, inputs, "expect", allowance)[1].items()}

    def values(self, case: Case, inputs: Mapping[str, Array], region: Region) -> dict[str, Array]:
        return {name: value for name, (value,) in self._evaluate(case, inputs, "values", DEFAULT)[1].items()}

    def simulate(
        self, case: Case, inputs: Mapping[str, Array], allowance: Allowance, region: Region, sample: Sample
    ) -> dict[str, Array]:
        results = self._evaluate(case, inputs, "simulate", allowance, sample)[1]
        return {name: value for name, (value,) in results.items()}

    def choices(
        self, case: Case, inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Choices]:
        return self._evaluate(case, inputs, "choices", allowance)[0].choices

    def _evaluate(
        self, case: Case, inputs: Mapping[str, Array], wanted: str, allowance: Allowance, sample: Sample | None = None
    ) -> tuple[_Reply, dict[str, tuple[Array, ...]]]:
        key = (case, wanted, allowance, sample, *((inputs[name].shape, inputs[name].dtype) for name in case.inputs))
        if key not in self._orders:
            task = {"wanted": wanted, "allowance": tuple(allowance), "sample": sample and tuple(sample)}
            self._orders[key] = self._evaluation(case, inputs, task)
        return self._ask(self._orders[key], inputs)

    def _evaluation(self, case: Case, inputs: Mapping[str, Array], task: dict[str, Any]) -> _Order:
        slots: list[Slot] = []
        placed = partial(_placed, slots)
        given = {name: placed(inputs[name].shape, inputs[name].dtype.name) for name in case.inputs}
        wanted = {
            name: [placed(shape, "float64" if is_float(case.dtypes[name]) or task["sample"] else "int64")]
            + ([placed(shape, "float64")] if task["wanted"] == "expect" else [])
            for name, shape in _output_shapes(case, inputs).items()
        }
        return self._order(case, task, given, wanted)

    def _order(
        self, case: Case, task: dict[str, Any], given: Mapping[str, Slot], wanted: Mapping[str, list[Slot]]
    ) -> _Order:
        assert self._request.reference is not None
        function = {
            "source": self._request.reference.source.removeprefix("\ufeff"),
            "entry": self._request.reference.entry,
            "declared": [vars(each) for each in case.op.inputs],
            "dtype": case.dtype.name,
            "dtypes": {name: each.name for name, each in case.dtypes.items()},
            "attrs": dict(case.attrs),
            "inputs": {name: tuple(slot) for name, slot in given.items()},
            "outputs": {name: [*map(tuple, each)] for name, each in wanted.items()},
        }
        end = max((slot.end for slots in (given.values(), *wanted.values()) for slot in slots), default=0)
        return _Order(marshal.dumps(task | function), given, wanted, end)

    def _ask(self, order: _Order, inputs: Mapping[str, Array]) -> tuple[_Reply, dict[str, tuple[Array, ...]]]:
        try:
            process = self._idle.pop()
        except IndexError:
            process = _Process(self._jail, self._settings)
        try:
            reply = process.ask(order, inputs, max(self._request.timeout_s, _LEAST_TIMEOUT_S))
        except BaseException:
            process.close()
            raise
        results = {
            name: tuple(slot.view(process.memory).copy() for slot in slots) for name, slots in order.wanted.items()
        }
        self._idle.append(process)
        if reply.error is not None:
            raise ReferenceFaultError(reply.error, reply.line)
        return reply, results

    def close(self) -> None:
        """The verdict does not wait for the processes to end."""
        while self._idle:
            self._background.submit(self._idle.pop().close)


def _placed(slots: list[Slot], shape: Shape, dtype: str) -> Slot:
    """One more, behind the others."""
    slots.append(Slot(slots[-1].end // 64 * 64 + 64 if slots else 0, shape, dtype))
    return slots[-1]


def _output_shapes(case: Case, inputs: Mapping[str, Array]) -> dict[str, Shape]:
    """For the block that these inputs are cut to."""
    cut = {
        dim: size
        for name in case.inputs
        for dim, size in zip(case.layout[name], inputs[name].shape, strict=True)
        if isinstance(dim, Free)
    }
    return {
        name: tuple(
            cut[dim] if isinstance(dim, Free) else size
            for dim, size in zip(case.layout[name], case.shapes[name], strict=True)
        )
        for name in case.outputs
    }
