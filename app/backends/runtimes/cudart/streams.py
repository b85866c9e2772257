"""The runtime's functions for streams and events."""

import ctypes
import itertools
from collections import Counter

from app.backends.runtimes.cudart.words import Int, Stream, put_int, put_word
from app.backends.runtimes.virtual_device import Event, Streams

_PER_THREAD_STREAM = 2
_NON_BLOCKING = 1
_FIRST_HANDLE = 1 << 32  # past those that PyTorch's streams have
_ELAPSED_MS = 1.0


class StreamCalls:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._handles = itertools.count(_FIRST_HANDLE, 8)
        self._events: dict[int, Event] = {}
        streams.blocking.add(_PER_THREAD_STREAM)

    def cudaDeviceSynchronize(self) -> None:
        self._streams.synchronise()

    def cudaStreamCreate(self, result: int) -> None:
        self.cudaStreamCreateWithFlags(result, Int(0))

    def cudaStreamCreateWithFlags(self, result: int, flags: Int) -> None:
        put_word(result, stream := next(self._handles))
        if not flags & _NON_BLOCKING:
            self._streams.blocking.add(stream)

    cudaStreamCreateWithPriority = cudaStreamCreateWithFlags

    def cudaDeviceGetStreamPriorityRange(self, least: int, greatest: int) -> None:
        put_int(least, 0)
        put_int(greatest, -5)

    def cudaStreamDestroy(self) -> None:
        """It does not wait for the stream's work."""

    def cudaStreamSynchronize(self, stream: Stream) -> None:
        self._streams.synchronise(self._streams.record(stream))

    cudaStreamQuery = cudaStreamSynchronize

    def cudaStreamIsCapturing(self, stream: Stream, result: int) -> None:
        put_int(result, 0)

    def cudaStreamWaitEvent(self, stream: Stream, event: int) -> None:
        self._streams.wait(stream, self._events.get(event, Counter()))

    def cudaLaunchHostFunc(self, stream: Stream, function: int, data: int) -> None:
        self._streams.queue(stream, "a host function", lambda: ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)(data))

    def cudaEventCreate(self, result: int) -> None:
        put_word(result, next(self._handles))

    cudaEventCreateWithFlags = cudaEventCreate

    def cudaEventDestroy(self, event: int) -> None:
        self._events.pop(event, None)

    def cudaEventRecord(self, event: int, stream: Stream) -> None:
        self._events[event] = self._streams.record(stream)

    cudaEventRecordWithFlags = cudaEventRecord

    def cudaEventSynchronize(self, event: int) -> None:
        self._streams.synchronise(self._events.get(event, Counter()))

    cudaEventQuery = cudaEventSynchronize

    def cudaEventElapsedTime(self, result: int) -> None:
        ctypes.c_float.from_address(result).value = _ELAPSED_MS

    def cudaKverifyCurrentStream(self) -> int:
        """This and the next are for the stand-ins for PyTorch's headers."""
        return self._streams.current

    def cudaKverifySetCurrentStream(self, stream: Stream) -> None:
        self._streams.current = stream
