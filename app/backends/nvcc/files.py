"""The files that a recipe puts in a build's folder."""

from functools import cache
from pathlib import Path

MAIN, DEFINES, SHIM = "kernel.cu", "kverify_defines.h", "shim.c"
NVRTC_HEADERS = "nvrtc"
EXTENSION_HEADERS = "include"

_HERE = Path(__file__).parent


@cache
def shim() -> dict[str, str]:
    return {SHIM: (_HERE.parent / "runtimes/cudart" / SHIM).read_text()}


@cache
def extension_headers() -> dict[str, str]:
    return {str(each.relative_to(_HERE)): each.read_text() for each in sorted((_HERE / EXTENSION_HEADERS).rglob("*.h"))}
