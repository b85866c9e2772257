"""Kernels that have been built, kept under a hash of their content."""

import hashlib
import tempfile
from pathlib import Path

from app.schemas.kernel import Kernel
from app.settings import Settings
from ops import SpecError


def keep(kernel: Kernel, settings: Settings) -> str:
    content = kernel.model_dump_json(exclude_defaults=True).encode()
    kernel_id = _id_of(content)
    settings.kernels_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=settings.kernels_dir, delete=False) as file:
        file.write(content)
    Path(file.name).replace(settings.kernels_dir / kernel_id)
    return kernel_id


def resolved(reference: Kernel, settings: Settings) -> Kernel:
    assert reference.id is not None
    path = settings.kernels_dir / reference.id
    content = path.read_bytes() if path.exists() else b""
    if _id_of(content) != reference.id:
        raise SpecError("kernel.id", f"no kernel has the id {reference.id}; POST /builds gives one")
    path.touch()  # pruning goes by last use
    return Kernel.model_validate_json(content).changed_by(reference)


def _id_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
