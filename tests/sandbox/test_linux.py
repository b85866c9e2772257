"""The calls that some builds of Python lack."""

import os
import select
import signal
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from app.sandbox import linux
from app.sandbox.arena import sealed_copy
from tests.support import KVERIFY, ROOT

_FORGET = """import fcntl, os, signal
for module in (fcntl, os, signal):
    for name in list(vars(module)):
        if name.startswith(("memfd_", "pidfd_", "MFD_", "P_PIDFD", "F_SEAL_")) or name.endswith("_SEALS"):
            delattr(module, name)
"""


def test_a_python_without_them_gives_a_verdict(tmp_path):
    # An environment of its own, so that the workers and the kernels' processes lack them too.
    venv.create(tmp_path / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path / "venv")}))
    (site / "forget.py").write_text(_FORGET)
    (site / "forget.pth").write_text(f"import forget, site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    python = tmp_path / "venv/bin/python"
    assert subprocess.check_output([python, "-c", "import os; print(hasattr(os, 'pidfd_open'))"]) == b"False\n"

    command = [python, KVERIFY, "verify", "bias_add.json", "--source", "bias_add.c", "--data-dir", tmp_path / "data"]
    ended = subprocess.run(command, cwd=ROOT / "examples", capture_output=True, text=True, timeout=180)
    assert ended.stdout.startswith("PASSED"), ended.stdout + ended.stderr


def test_a_sealed_copy_cannot_be_changed():
    with os.fdopen(sealed_copy(b"kept"), "r+b", buffering=0) as file:
        for change in (lambda: os.pwrite(file.fileno(), b"x", 0), lambda: file.truncate(1), lambda: file.truncate(9)):
            with pytest.raises(PermissionError):
                change()
        assert os.pread(file.fileno(), 9, 0) == b"kept"
        assert not os.get_inheritable(file.fileno())


def test_a_pidfd_signals_its_process_and_tells_of_its_end():
    with subprocess.Popen(["sleep", "60"]) as process, os.fdopen(linux.pidfd_open(process.pid)) as handle:
        assert not select.select([handle], [], [], 0)[0]
        linux.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
        assert select.select([handle], [], [], 30)[0]
        assert process.wait() == -signal.SIGKILL
        with pytest.raises(ProcessLookupError):
            linux.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
