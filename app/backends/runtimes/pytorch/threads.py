"""A kernel's own threads on the virtual GPU. PyTorch's modes are a thread's own, so each has to be given them."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from app.backends.runtimes.pytorch.fake_cuda import FakeCuda

_LATE_S = 0.03


class Threads(TorchFunctionMode):  # type: ignore[misc]
    """In each call they begin late, as they may on a busy machine, so that one which is not waited for shows."""

    def __init__(self, observer: object) -> None:
        super().__init__()
        self.begun: set[int] = set()
        self.late: set[int] = set()
        start = threading.Thread.start

        def start_within_modes(thread: Any) -> None:
            def run(own: Callable[[], None] = thread.run) -> None:
                torch._C._push_on_torch_dispatch_stack(observer)  # entering it would also set the process's flags
                with FakeCuda(), self:
                    own()

            thread.run = run
            start(thread)

        threading.Thread.start = start_within_modes  # type: ignore[method-assign, assignment]

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if (thread := threading.get_ident()) not in self.begun:
            self.begun.add(thread)
            self.late.add(thread)
            time.sleep(_LATE_S)
            self.late.discard(thread)
        return func(*args, **(kwargs or {}))
