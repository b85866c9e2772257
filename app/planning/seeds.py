"""The seed of a request that gives none, so that the same request gets the same verdict."""

import hashlib
import json

from app.schemas.request import Request

# These don't change what is verified, so they don't change the inputs either. Nor do the ways to loosen a verdict,
# so that a suggested `precision` meets the same inputs again.
_NOT_IN_SEED = {"labels", "timeout_s", "device", "sanitize", "precision", "tolerance", "special_values", "benchmark"}
_NOT_IN_SEED |= {"strict", "baseline", "allow", "thorough"}


def seed_of(request: Request) -> int:
    if request.seed is not None:
        return request.seed
    spec = request.model_dump(exclude=_NOT_IN_SEED, exclude_defaults=True)
    if request.kernel and request.kernel.source:
        # Line ends and a byte order mark don't make it another kernel.
        spec["kernel"]["source"] = request.kernel.source.removeprefix("\ufeff").split()
    if request.reference:
        spec["reference"]["source"] = request.reference.source.removeprefix("\ufeff").split()
        if request.reference.entry == "reference":
            del spec["reference"]["entry"]
    for holder in ("kernel", "reference"):
        for path, text in (files := spec.get(holder, {}).get("files", {})).items():
            files[path] = text.replace("\r\n", "\n")
    spec["attrs"] = json.dumps(spec.get("attrs", {}), sort_keys=True).lower()
    # 48 bits, so that JavaScript reads it exactly.
    return int.from_bytes(hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).digest()[:6], "big")
