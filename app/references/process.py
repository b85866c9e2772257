"""The worker's side of one confined process that runs a reference: its orders and its replies."""

import contextlib
import marshal
import os
import re
import signal
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from app.backends.hosted import python_needs
from app.backends.torch import HUGE_PAGES
from app.references import host
from app.references.host import MORE, Slot
from app.references.source import FILE
from app.sandbox.arena import Arena
from app.sandbox.children import NUMPY_ENVIRONMENT, SandboxError
from app.sandbox.jail import Jail
from app.sandbox.kernel_host import READY
from app.sandbox.limits import OverLimitError
from app.schemas.fields import SizeName
from app.schemas.reference import Reference
from app.settings import Settings
from ops.bounds.array import Choices
from ops.dtypes import Array, name_of
from ops.errors import ReferenceFaultError
from ops.layout import Shape
from ops.own.case import Survey, Violation
from ops.own.description import Description, Tensor

_START_TIMEOUT_S = 60
_REPORT_TIMEOUT_S = 1
_MOST_REPLY_BYTES = 8 << 20
GARBLED = "it wrote to a descriptor not its own"
_FORK_SERVERS = {
    "python": ("app.references.warm_up", NUMPY_ENVIRONMENT),
    "torch": ("app.references.pytorch.warm_up", NUMPY_ENVIRONMENT | HUGE_PAGES | {"OMP_NUM_THREADS": "1"}),
}


class Reply(BaseModel):
    survey: Survey | None = None
    description: Description | None = None
    sizes: dict[SizeName, int] = Field(default_factory=dict, max_length=1000)
    choices: dict[str, Choices] = Field(default_factory=dict)
    violation: Violation | None = None
    error: str | None = None
    line: int | None = None
    field: str | None = None
    """The request's, if the error lies there."""


class Order(NamedTuple):
    packed: bytes
    given: Mapping[str, Slot]
    wanted: Mapping[str, list[Slot]]
    end: int
    """Of the arrays. The order lies behind them."""

    @classmethod
    def of(
        cls, kind: str, task: dict[str, Any], inputs: Mapping[str, Array], outputs: Mapping[str, list[Tensor]]
    ) -> "Order":
        end = 0

        def placed(shape: Shape, dtype: str) -> Slot:
            nonlocal end
            slot = Slot(end // 64 * 64 + 64, shape, dtype)
            end = slot.end
            return slot

        given = {name: placed(each.shape, name_of(each.dtype)) for name, each in inputs.items()}
        wanted = {name: [placed(each.shape, each.dtype) for each in arrays] for name, arrays in outputs.items()}
        places = (
            {name: tuple(each) for name, each in given.items()},
            {name: [*map(tuple, each)] for name, each in wanted.items()},
        )
        return cls(marshal.dumps((kind, task, *places)), given, wanted, end)


class ReferenceProcess:
    def __init__(self, language: str, jail: Jail, settings: Settings) -> None:
        self.language = language
        caches = {
            name: os.environ[name] for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME") if name in os.environ
        }
        preload, environment = _FORK_SERVERS[language]
        needs = python_needs(preload, environment=environment | caches)
        self._child = jail.start(host.__name__, needs, settings.kernel_memory + settings.max_tensor_bytes)
        self._arena, self._shared = Arena(), False
        self._source = b""
        with contextlib.suppress(TimeoutError):
            if self._child.receive(_START_TIMEOUT_S) == READY:
                return
        self.close()
        raise SandboxError(f"the reference's process did not start: {self._child.stderr.text.strip()}")

    def take_on(self, reference: Reference) -> None:
        """Once. It goes with the first order."""
        text = reference.source.removeprefix("\ufeff")
        self._source = marshal.dumps((reference.language, text, reference.entry, reference.files, reference.check))

    @property
    def alive(self) -> bool:
        return self._child.alive

    @property
    def memory(self) -> Array:
        return self._arena.bytes

    def ask(self, order: Order, inputs: Mapping[str, Array], timeout_s: float) -> Reply:
        packed, self._source = self._source + order.packed, b""
        start, stop = order.end, order.end + len(packed)
        if stop > self._arena.size:
            self._arena.close()
            self._arena, self._shared = Arena(stop), False
        self.memory[start:stop] = np.frombuffer(packed, np.uint8)
        for name, slot in order.given.items():
            slot.view(self.memory)[...] = inputs[name]
        middle = stop - len(order.packed)
        self._child.send(((start, middle), (middle, stop)), [] if self._shared else [self._arena.descriptor])
        self._shared = True
        try:
            if answer := self._whole_reply(timeout_s):
                return Reply.model_validate_json(answer)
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
            problem = GARBLED
        self._child.end()
        lines = re.findall(rf'most recent call first.*?"{FILE}", line (\d{{1,9}})', self._child.stderr.text, re.DOTALL)
        raise ReferenceFaultError(problem, int(lines[0]) if lines else None, fatal=True)

    def _whole_reply(self, timeout_s: float) -> bytes | None:
        reply, deadline = bytearray(), self._child.waited_s + timeout_s
        while part := self._child.receive(deadline - self._child.waited_s):
            reply += part[1:]
            if part[:1] != MORE or len(reply) > _MOST_REPLY_BYTES:
                return bytes(reply) or part
        return None

    def close(self) -> None:
        self._child.end()
        self._arena.close()
