"""A route names what a job needs of a worker: a language, a device, and perhaps a sanitizer."""

from app.backends.registry import Offer
from app.planning.plan import Plan

_NO_DEVICE = "build"


def _route(language: str, device: str, *, sanitize: bool = False) -> str:
    return f"{language}@{device}{'+sanitize' * sanitize}"


def route_of(plan: Plan) -> str:
    device = plan.devices[0]
    if device not in plan.backend.devices():
        return _route(plan.backend.language, _NO_DEVICE)
    return _route(plan.backend.language, plan.request.device or device.kind, sanitize=plan.request.sanitize)


def routes_for(offer: Offer) -> set[str]:
    routes = {_route(language, _NO_DEVICE) for language in offer.devices}
    for language, devices in offer.devices.items():
        for device in devices:
            sanitizes = device.name in offer.sanitizers[language]
            routes |= {_route(language, name, sanitize=each) for name in device.names for each in (False, sanitizes)}
    return routes
