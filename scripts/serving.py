"""What the benchmarks share: a service of their own, and a kernel."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import Server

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
def service() -> Iterator[Server]:
    """With default settings and an empty data directory."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w") as log,
        Server(Path(folder, "data"), stderr=log) as server,
    ):
        yield server
