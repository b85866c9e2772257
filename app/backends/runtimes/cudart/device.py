"""The runtime's functions for choosing the device and for reading errors."""

import ctypes

from app.backends.runtimes.cudart.words import Int, put_int, put_word
from app.virtual_gpu import limits

INVALID_VALUE, INVALID_CONFIGURATION, INVALID_DEVICE = 1, 9, 101

_VERSION = 13000
_ERRORS = {
    code: [ctypes.create_string_buffer(text) for text in texts]
    for code, *texts in (
        (0, b"cudaSuccess", b"no error"),
        (INVALID_VALUE, b"cudaErrorInvalidValue", b"invalid argument"),
        (INVALID_CONFIGURATION, b"cudaErrorInvalidConfiguration", b"invalid configuration argument"),
        (INVALID_DEVICE, b"cudaErrorInvalidDevice", b"invalid device ordinal"),
        (None, b"unrecognized error code", b"unrecognized error code"),
    )
}


class DeviceCalls:
    def __init__(self) -> None:
        self._last_error = 0

    def failed(self, code: int) -> int:
        self._last_error = code
        return code

    def cudaGetLastError(self) -> int:
        code, self._last_error = self._last_error, 0
        return code

    def cudaPeekAtLastError(self) -> int:
        return self._last_error

    def cudaGetErrorName(self, code: Int) -> int:
        return ctypes.addressof(_ERRORS.get(code, _ERRORS[None])[0])

    def cudaGetErrorString(self, code: Int) -> int:
        return ctypes.addressof(_ERRORS.get(code, _ERRORS[None])[1])

    def cudaGetDevice(self, result: int) -> None:
        put_int(result, 0)

    def cudaGetDeviceCount(self, result: int) -> None:
        put_int(result, 1)

    def cudaSetDevice(self, ordinal: Int) -> int:
        """An extension's tensors may give -1, since they are really on the processor."""
        return self.failed(INVALID_DEVICE) if ordinal > 0 else 0

    def cudaRuntimeGetVersion(self, result: int) -> None:
        put_int(result, _VERSION)

    cudaDriverGetVersion = cudaRuntimeGetVersion

    def cudaMemGetInfo(self, free: int, total: int) -> None:
        put_word(free, limits.MEMORY_BYTES)
        put_word(total, limits.MEMORY_BYTES)

    def _only_tunes(self) -> None:
        """These change no result."""

    cudaSetDeviceFlags = cudaDeviceSetLimit = cudaDeviceSetCacheConfig = cudaDeviceSetSharedMemConfig = _only_tunes
    cudaFuncSetCacheConfig = cudaFuncSetSharedMemConfig = cudaStreamSetAttribute = _only_tunes
    cudaMemPrefetchAsync = cudaMemAdvise = cudaProfilerStart = cudaProfilerStop = _only_tunes
