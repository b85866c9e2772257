"""The process that a worker starts ahead of a job's reference."""

import contextlib
import os
import signal
from pathlib import Path

from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.main import verify
from app.worker.resources import Resources
from tests.support import descendants, eventually, is_running, relu

ONCE = """import sys, numpy as np
assert vars(sys).setdefault("job", {job}) == {job}, "this process has served another job"
def reference(x): return np.maximum(x, 0)
"""


def reference_processes():
    """Their fork server comes first."""

    def is_one(pid):
        with contextlib.suppress(OSError):
            return "app.references" in Path(f"/proc/{pid}/cmdline").read_text()

    return [pid for pid in descendants(os.getpid()) if is_one(pid)]


def test_each_job_gets_a_new_one_even_if_the_spare_was_killed(tmp_path):
    others = set(reference_processes())

    with contextlib.closing(Resources(Settings(data_dir=tmp_path, threads=1))) as resources:

        def verified(job):
            request = relu() | {"op": None, "reference": {"source": ONCE.format(job=job)}}
            verdict, _ = verify(VerifyRequest(**request), resources)
            assert verdict.status == "passed", verdict.summary
            resources.background.submit(int).result()
            _, spare = (pid for pid in reference_processes() if pid not in others)
            return spare

        first, second = verified(1), verified(2)
        assert first != second and not is_running(first)
        os.kill(second, signal.SIGKILL)
        eventually(lambda: not is_running(second))
        last = verified(3)
    assert not is_running(last)
