"""The copies that a device with its own memory gets, here on PoCL, which otherwise works in place."""

import subprocess
import sys

import pytest

from tests.support import ROOT

_PROGRAM = """
import numpy as np, pyopencl as cl
from app.backends.runtimes import opencl
from app.backends.runtimes.exchange import ARTIFACT, ORDER
from app.sandbox.arena import sealed_copy
from app.sandbox.kernel_host import Argument, Call, StrayWriteError, Window
import json, pathlib

pathlib.Path("kernel.cl").write_text("__kernel void put(__global float *out, int at) { out[at] = out[0] + 1; }")
parameters = [("out", "float32", True), ("at", "int64", False)]
order = {"address": "0", "sanitize": False, "flags": [], "entry": "put", "parameters": parameters}
order |= {"project": ["kernel.cl"], "forms": [0, 1]}
pathlib.Path(ORDER).write_text(json.dumps(order))
opencl.build()
queue = cl.CommandQueue(cl.Context(opencl._devices()[:1]), properties=cl.command_queue_properties.PROFILING_ENABLE)
launch = opencl.load(queue, sealed_copy(pathlib.Path(ARTIFACT).read_bytes()), simulated=False, in_place=False)
for at in (3, 10, -1, 5000, -700):
    window = np.zeros(1024, np.float32)
    window[500] = 6
    tensor = Argument("float32", window[500:].ctypes.data, (10,), (1,))
    try:
        launch(Call([tensor, Argument("int64", at)], [Window(window.ctypes.data, 0, 4096)], (1,), (1,), 0, False))
        print("window", *(np.flatnonzero(window == 7) - 500))
    except StrayWriteError as error:
        print("zone", (error.address - tensor.value) // 4)
"""


@pytest.mark.needs("pocl-opencl-icd")
def test_writes_come_back_from_the_tensor_its_slack_and_the_guard_zones(tmp_path):
    environment = {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    printed = subprocess.check_output([sys.executable, "-c", _PROGRAM], cwd=tmp_path, env=environment, text=True)
    assert printed.strip().splitlines() == ["window 3", "window 10", "window -1", "zone 5000", "zone -700"]
