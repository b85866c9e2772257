"""Calls the host function of a CUDA library, on either kind of GPU."""

from collections.abc import Callable

import numpy as np

from app.backends.runtimes import c
from app.backends.runtimes.exchange import read_artifact
from app.backends.runtimes.mirror import extent, host_bytes
from app.sandbox.kernel_host import Call


class HostEntry:
    def __init__(self, artifact: int) -> None:
        self._returns = read_artifact(artifact).about["returns"]
        self._launch = c.open_device("", sanitized=False)(artifact)
        self._returned = np.zeros(8, np.uint8)

    def call(self, call: Call, on_device: Callable[[int], int]) -> None:
        """`on_device` gives the pointer to a tensor, from its address in this process."""
        arguments = [
            each if each.shape is None else each._replace(value=on_device(each.value)) for each in call.arguments
        ]
        if self._returns:
            arguments[-1] = arguments[-1]._replace(value=self._returned.ctypes.data)
        self._launch(call._replace(arguments=arguments))

    def store_returned(self, call: Call) -> None:
        """Once the tensors are back from the device."""
        if self._returns:
            output = host_bytes(call.arguments[-1].value, extent(call.arguments[-1]))
            output[:] = self._returned[: output.size]
