"""What the benchmarks share: a service of their own, and a kernel."""

import contextlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import httpx

KVERIFY = Path(sys.executable).with_name("kverify")
BIAS_ADD = {
    "source": """#include <stdint.h>
void kernel(const float *x, const float *bias, float *out, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; i++)
    for (int64_t j = 0; j < columns; j++) out[i * columns + j] = x[i * columns + j] + bias[j];
}
""",
    "args": ["x", "bias", "out", "int64:x.shape[0]", "int64:x.shape[1]"],
}


@contextlib.contextmanager
def service() -> Iterator[tuple[httpx.Client, int]]:
    """With default settings and an empty data directory. Gives a client and the service's process id."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command = [KVERIFY, "serve", "--port", "0", "--data-dir", Path(folder, "data")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server:
            try:
                if not (address := re.search(r"http://[\d.:]+", server.stdout.readline())):
                    sys.exit(Path(log.name).read_text())
                with httpx.Client(base_url=address[0], timeout=None, trust_env=False) as client:
                    yield client, server.pid
            finally:
                server.terminate()
