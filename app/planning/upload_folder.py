"""Keeping an uploaded file under the SHA-256 of its content."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path


def store(folder: Path, write: Callable[[Path], object]) -> str:
    """Gives the id of the file that `write` makes. It shows only once it is whole on the disk."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        write(path := Path(temporary, "upload"))
        with path.open("rb") as file:
            upload = hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(file.fileno())
        path.replace(folder / upload)
    return upload
