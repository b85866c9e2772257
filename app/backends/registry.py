"""The languages that this machine can build, and the devices that they can use. No heavy package is imported."""

import contextlib
import copy
import shutil
from collections.abc import Mapping, Sequence
from functools import cache

from pydantic import BaseModel, InstanceOf

from app.backends.base import Backend
from app.backends.c.backend import CBackend
from app.backends.cuda import toolkit
from app.backends.cuda.backend import CudaBackend
from app.backends.devices import Device
from app.backends.hosted import is_installed
from app.backends.opencl import OpenClBackend
from app.backends.python import PythonBackend
from app.backends.torch import TorchBackend
from app.backends.triton import TritonBackend
from app.backends.tvm import TvmBackend
from app.settings import Settings
from ops.errors import SpecError, shown, unknown

_HOSTED: dict[Backend, tuple[str, ...]] = {
    CudaBackend(): ("cuda-bindings", *map(toolkit.distribution, ("cccl", "nvrtc", "runtime"))),
    TritonBackend(): ("triton",),
    OpenClBackend(): ("pyopencl",),
    TvmBackend(): ("apache-tvm",),
    PythonBackend(): (),
    TorchBackend(): ("torch", "triton"),
}
TO_BUILD = {
    "c": "apt install gcc",
    "cpp": "apt install g++",
    **{each.language: f"pip install '.[{each.language}]' in kverify's checkout" for each in _HOSTED},
}
TO_LAUNCH = {
    "cuda": "an NVIDIA GPU with a driver for CUDA 12 or later",
    "opencl": "an OpenCL platform: apt install pocl-opencl-icd, or a GPU's driver",
}


@cache
def _installed(cc: str, cxx: str) -> dict[str, Backend]:
    compilers = {"c": shutil.which(cc), "cpp": shutil.which(cxx)}
    found: dict[str, Backend] = {name: CBackend(name, compiler) for name, compiler in compilers.items() if compiler}
    found |= {each.language: each for each, needed in _HOSTED.items() if all(map(is_installed, needed))}
    if "cuda" in found and isinstance(cpp := found.get("cpp"), CBackend):
        found["cuda"] = CudaBackend(cpp)
    return found


class Offer(BaseModel):
    """What one machine can do, by language, in a form that another machine can plan with."""

    devices: dict[str, list[Device]]
    sanitizers: dict[str, dict[str, Sequence[str]]]
    """For each device that has any."""


class RemoteSettings(Settings):
    """For planning on a machine that runs nothing itself."""

    backends: dict[str, InstanceOf[Backend]]


def installed(settings: Settings) -> Mapping[str, Backend]:
    return settings.backends if isinstance(settings, RemoteSettings) else _installed(settings.cc, settings.cxx)


def offer(settings: Settings) -> Offer:
    found = Offer(devices={}, sanitizers={})
    for language, backend in installed(settings).items():
        found.devices[language], found.sanitizers[language] = list(backend.devices()), {}
        for device in found.devices[language]:
            with contextlib.suppress(SpecError):
                found.sanitizers[language][device.name] = backend.sanitizers(device)
    return found


def with_offers(settings: Settings, offers: Sequence[Offer]) -> RemoteSettings:
    known = [CBackend("c", settings.cc), CBackend("cpp", settings.cxx), *_HOSTED]
    backends = {
        backend.language: _as_offered(backend, having)
        for backend in known
        if (having := [each for each in offers if backend.language in each.devices])
    }
    return RemoteSettings.model_construct(**vars(settings), backends=backends)


def _as_offered(backend: Backend, offers: Sequence[Offer]) -> Backend:
    """A back end that checks requests as usual, but asks the offers wherever it would ask this machine."""
    found = dict.fromkeys(device for each in offers for device in each.devices[backend.language])
    devices = sorted(found, key=lambda each: not each.is_gpu)
    by_device = {name: runs for each in offers for name, runs in each.sanitizers[backend.language].items()}

    def sanitizers(device: Device) -> Sequence[str]:
        return by_device[device.name] if device.name in by_device else Backend.sanitizers(backend, device)

    remote = copy.copy(backend)
    vars(remote).update(devices=lambda: devices, sanitizers=sanitizers)
    return remote


def backend_for(language: str, settings: Settings) -> Backend:
    backends = installed(settings)
    if not backends:
        raise SpecError("kernel.language", "no worker is running; start `kverify worker` on a machine with the device")
    if language not in backends:
        remedy = f". To add it: {TO_BUILD[language]}" if language in TO_BUILD else ""
        raise SpecError("kernel.language", f"no worker has it: {unknown('language', language, backends)}{remedy}")
    return backends[language]


def all_devices(settings: Settings) -> list[Device]:
    found = {device for backend in installed(settings).values() for device in backend.devices()}
    return sorted(found, key=lambda each: each.name)


def devices_for(backend: Backend, wanted: str | None, settings: Settings) -> Sequence[Device]:
    """The devices that a request may run on, which all take the same build."""
    usable = backend.devices()
    fitting = [each for each in usable if wanted is None or each.answers_to(wanted)]
    if fitting:
        return [each for each in fitting if each.arch == fitting[0].arch] if fitting[0].api == "cuda" else fitting[:1]
    there = ", ".join(f"{each.name} ({each.description})" for each in usable or all_devices(settings))
    if usable:
        raise SpecError("device", f"no worker has {shown(wanted)} for {backend.language}; there is {there}")
    raise SpecError(
        "device" if wanted else "kernel.language",
        f"no worker has a device for {backend.language}, which needs {TO_LAUNCH[backend.language]}; there is {there}",
    )
