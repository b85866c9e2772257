"""PyTorch's headers, compiled once for all the workers of a data directory.

No submitted text goes into it, so it is made outside the jail, where no build and no kernel can write.
"""

import fcntl
import hashlib
import logging
import shutil
import subprocess
from pathlib import Path

from app.backends.cuda.extensions import ExtensionCompiler
from app.backends.nvcc import torch_files
from app.backends.nvcc.files import EXTENSION_HEADERS, extension_headers

logger = logging.getLogger(__name__)

_NAME = "precompiled.h"
_LEAST_FREE_BYTES = 2 << 30


class PrecompiledHeader:
    def __init__(self, folder: Path, compiler: ExtensionCompiler) -> None:
        self._text = extension_headers()[f"{EXTENSION_HEADERS}/{_NAME}"]
        self._command = [compiler.cpp.path, *torch_files.HOST_FLAGS, *torch_files.common_flags(), "-x", "c++-header"]
        key = repr([compiler.identity, self._command, self._text])
        self.path = folder / hashlib.sha256(key.encode()).hexdigest()[:16] / _NAME

    def make(self, timeout_s: float) -> None:
        """If it can't be compiled, builds read its text instead, and are only slower."""
        own, compiled = self.path.parent, self.path.with_suffix(".h.gch")
        if compiled.exists():
            return
        own.mkdir(parents=True, exist_ok=True)
        with (own.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.path.exists():
                for outdated in (each for each in own.parent.iterdir() if each.is_dir() and each != own):
                    shutil.rmtree(outdated, ignore_errors=True)
                (written := own / "partial").write_text(self._text)
                written.replace(self.path)
            if not compiled.exists() and shutil.disk_usage(own).free > _LEAST_FREE_BYTES:
                self._compile(compiled, timeout_s)

    def _compile(self, compiled: Path, timeout_s: float) -> None:
        partial = compiled.with_name("partial")
        try:
            command = [*self._command, str(self.path), "-o", str(partial)]
            subprocess.run(command, capture_output=True, check=True, timeout=timeout_s)
            partial.replace(compiled)
        except (subprocess.SubprocessError, OSError) as error:
            logger.warning("PyTorch's headers could not be precompiled: %s", error)
            partial.unlink(missing_ok=True)
