"""Where a request's random values come from, so that the same request gets the same verdict.

Its *task* is what it asks to have computed, whatever the kernel. Most trials follow from the task alone, so its kernels
share their expected values.
"""

import hashlib
import json
from typing import Any

from app.schemas.request import Request

_ABOUT_THE_KERNEL = {"kernel", "tune", "restrictions", "budget"}
_ABOUT_THE_RUN = {"labels", "timeout_s", "device", "sanitize", "benchmark", "baseline", "thorough", "dynamic", "seed"}
# The ways to loosen a verdict don't change the inputs, so that a suggested `precision` meets the same ones again.
_ABOUT_THE_VERDICT = {"precision", "tolerance", "special_values", "strict", "allow"}
_NOT_IN_TASK = _ABOUT_THE_KERNEL | _ABOUT_THE_RUN | _ABOUT_THE_VERDICT


def task_of(request: Request) -> str:
    """To the letter. A field that is not listed above counts."""
    return request.model_dump_json(exclude=_NOT_IN_TASK, exclude_defaults=True)


def seed_of(request: Request) -> int:
    if request.seed is not None:
        return request.seed
    task = request.model_dump(exclude=_NOT_IN_TASK, exclude_defaults=True)
    if request.reference:
        task["reference"] = _as_typed(task["reference"])
        if request.reference.entry == "reference":
            task["reference"].pop("entry", None)
    task["attrs"] = json.dumps(task.get("attrs", {}), sort_keys=True).lower()
    return _hashed(task)


def kernel_seed_of(request: Request, seed: int) -> int:
    """It changes with all that reaches the kernel, so none of that can hold the answers to inputs drawn from it."""
    about = request.model_dump(include=_ABOUT_THE_KERNEL, exclude_defaults=True)
    return _hashed([seed, about | {"kernel": _as_typed(about.get("kernel", {}))}])


def _as_typed(code: dict[str, Any]) -> dict[str, Any]:
    """Line ends and a byte order mark don't make it other code."""

    def lines(text: str) -> list[str]:
        return text.removeprefix("\ufeff").rstrip().splitlines()

    files = {path: lines(text) for path, text in code.get("files", {}).items()}
    return code | {"source": lines(code.get("source", "")), "files": files}


def _hashed(content: object) -> int:
    # 48 bits, so that JavaScript reads it exactly.
    return int.from_bytes(hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()[:6], "big")
