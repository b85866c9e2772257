"""The virtual GPU computes what a real one does."""

import contextlib

import numpy as np
import pytest

from app.planning.admission import admit
from app.planning.plan import make_plan
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.build.kernel_build import Builds
from app.worker.launch.buffers import Side
from app.worker.launch.inputs import InputSource
from app.worker.launch.kernel_process import KernelProcess
from app.worker.launch.launcher import Launcher
from app.worker.launch.setup import Setup
from app.worker.resources import Resources
from app.worker.stopwatch import Stopwatch
from ops.dtypes import is_float
from ops.trials.plan import Kind, Trial
from tests.gpu.cases import SAMPLES, request

# As a share of the largest output. Sums may be ordered otherwise, approximate instructions differ in their last bits,
# and either can tip one rounding to 16 bits.
_ROOM = {"float64": 1e-14, "float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    with contextlib.closing(Resources(Settings(data_dir=tmp_path_factory.mktemp("resources")))) as made:
        yield made


def outputs_on(device, name, resources):
    plan, stopwatch = (
        make_plan(admit(VerifyRequest(**request(name, device=device, seed=1)), resources.settings)),
        Stopwatch(),
    )
    builds = Builds(plan.program, lambda each: resources.start_build(plan.backend, each, stopwatch))
    with contextlib.closing(KernelProcess(plan, resources, builds, plan.devices[0])) as process:
        launcher = Launcher(plan, resources, process, InputSource(plan, resources.threads), stopwatch)
        launched = launcher.launch(Setup(plan.case, Trial(Kind.TYPICAL), Side.START))
        return [each.copy() for each in launched.outputs.values()]


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name, each in SAMPLES.items() if "op" in each.spec])
def test_both_give_the_same_outputs(resources, name):
    for virtual, real in zip(outputs_on("virtual", name, resources), outputs_on("cuda", name, resources), strict=True):
        if is_float(real.dtype):
            room = _ROOM.get(real.dtype.name, 0) * np.abs(real.astype(np.float64)).max()
            np.testing.assert_allclose(virtual.astype(np.float64), real.astype(np.float64), rtol=0, atol=room)
        else:
            np.testing.assert_array_equal(virtual, real)
