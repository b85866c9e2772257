"""A fleet has a queue for each thing that a job can need of a worker.

That is a language and a device, and perhaps a sanitizer, another language for its baseline, or PyTorch for its
reference. PostgreSQL's notifications leave 40 characters for a name.
"""

import itertools

from app.backends.registry import Offer
from app.planning.admission import Admission
from app.planning.cases import is_pytorch

_NO_DEVICE = "build"
_WITH_PYTORCH = "+torch"


def _languages(kernel: str, baseline: str) -> str:
    return kernel if baseline == kernel else f"{kernel},{baseline}"


def _name(languages: str, device: str, *, sanitize: bool = False) -> str:
    return f"{languages}@{device}{'+sanitize' * sanitize}"


def queue_name_of(admission: Admission) -> str:
    request, backend, device = admission.request, admission.backend, admission.devices[0]
    for_reference = _WITH_PYTORCH * is_pytorch(request)
    if device not in backend.devices():
        return _name(backend.language, _NO_DEVICE) + for_reference
    baseline = admission.baseline.backend.language if request.baseline and admission.baseline else backend.language
    languages = _languages(backend.language, baseline)
    return _name(languages, request.device or device.kind, sanitize=request.sanitize) + for_reference


def queues_served(offer: Offer) -> set[str]:
    served = {_name(language, _NO_DEVICE) for language in offer.devices}
    for language, devices in offer.devices.items():
        for device in devices:
            baselines = [
                other for other, own in offer.devices.items() if any(each.answers_to(device.name) for each in own)
            ]
            sanitizes = device.name in offer.sanitizers[language]
            served |= {
                _name(_languages(language, baseline), name, sanitize=sanitize)
                for baseline, name, sanitize in itertools.product(baselines, device.names, (False, sanitizes))
            }
    return served | {each + _WITH_PYTORCH for each in served if "torch" in offer.devices}
