"""The languages that this machine can build."""

import shutil
from collections.abc import Mapping
from functools import cache

from app.backends.base import Backend
from app.backends.c import CBackend
from app.settings import Settings
from ops.errors import SpecError, unknown


@cache
def _installed(cc: str, cxx: str) -> dict[str, Backend]:
    compilers = {"c": shutil.which(cc), "cpp": shutil.which(cxx)}
    return {language: CBackend(language, compiler) for language, compiler in compilers.items() if compiler}


def installed(settings: Settings) -> Mapping[str, Backend]:
    return _installed(settings.cc, settings.cxx)


def backend_for(language: str, settings: Settings) -> Backend:
    backends = installed(settings)
    if language not in backends:
        raise SpecError("kernel.language", f"no worker has it: {unknown('language', language, backends)}")
    return backends[language]
