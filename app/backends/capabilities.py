"""What this machine can build and launch, and what to install for the rest."""

import socket
from collections.abc import Sequence
from importlib.metadata import version

from app.backends.base import Backend
from app.backends.registry import TO_BUILD, TO_LAUNCH, all_devices, installed
from app.schemas.catalogue import Capabilities, DeviceDetail, LanguageDetail
from app.schemas.workers import Host
from app.settings import Settings
from ops.errors import SpecError


def capabilities(settings: Settings) -> Capabilities:
    """The first call asks the drivers, which takes a moment."""
    backends = installed(settings)
    return Capabilities(
        devices=[
            DeviceDetail(name=each.name, kind=each.kind, description=each.description) for each in all_devices(settings)
        ],
        languages=[_language(name, backends.get(name)) for name in TO_BUILD],
    )


def this_host(settings: Settings) -> Host:
    return Host(
        **vars(capabilities(settings)),
        name=socket.gethostname(),
        version=version("kverify"),
        workers=settings.workers,
        sandbox=settings.sandbox,
        max_tensor_bytes=settings.max_tensor_bytes,
    )


def combined(hosts: Sequence[Capabilities]) -> Capabilities:
    devices = {(each.name, each.description): each for host in hosts for each in host.devices}
    languages = [
        LanguageDetail(
            name=alike[0].name,
            builds=any(each.builds for each in alike),
            devices=list(dict.fromkeys(device for each in alike for device in each.devices)),
            sanitize=any(each.sanitize for each in alike),
            hints=min((each.hints for each in alike), key=len),
        )
        for alike in zip(*(host.languages for host in hosts), strict=True)
    ]
    return Capabilities(devices=list(devices.values()), languages=languages)


def _language(name: str, backend: Backend | None) -> LanguageDetail:
    if backend is None:
        return LanguageDetail(name=name, builds=False, devices=[], sanitize=False, hints=[TO_BUILD[name]])
    devices = backend.devices()
    offline = backend.offline_device(None)
    detail = LanguageDetail(
        name=name, builds=bool(devices or offline), devices=[each.name for each in devices], sanitize=False, hints=[]
    )
    if not devices:
        detail.hints.append(f"launching needs {TO_LAUNCH[name]}")
        return detail
    if offline and not devices[0].is_gpu:
        detail.hints.append(f"timing needs {TO_LAUNCH['cuda']}")
    try:
        backend.sanitizers(devices[0])
        detail.sanitize = True
    except SpecError as error:
        if error.message.startswith("needs"):
            detail.hints.append(f"sanitize {error.message}")
    return detail


def described(found: Capabilities) -> str:
    lines = ["Devices", *(f"  {each.name:<10}{each.description}" for each in found.devices), "Languages"]
    for each in found.languages:
        state = f"runs on {', '.join(each.devices)}" if each.devices else "builds only" if each.builds else "missing"
        lines.append(f"  {each.name:<10}{'; '.join([state + ', with sanitize' * each.sanitize, *each.hints])}")
    return "\n".join(lines)
