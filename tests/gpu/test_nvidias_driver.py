"""NVIDIA's own libcuda, on a machine with no GPU. It is only run confined: as root, it would make files in /dev."""

import contextlib
import os
from dataclasses import replace

import pytest

from app.backends.devices import Device, driver_folders, gpu_files
from app.planning.admission import admit
from app.planning.plan import make_plan
from app.sandbox.children import SandboxError
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.job import Job
from app.worker.launch.inputs import InputSource
from app.worker.resources import Resources
from tests.backends.languages import relu

pytestmark = pytest.mark.skipif("NVIDIAS_DRIVER" not in os.environ, reason="scripts/check-cuda names one")


@pytest.mark.parametrize("confinement", ["landlock", "namespaces"])
def test_it_gets_as_far_as_no_device_when_confined(tmp_path, monkeypatch, confinement):
    if gpu_files():
        pytest.skip("this machine has a GPU")
    try:
        resources = Resources(Settings(data_dir=tmp_path, confinement=confinement))
    except SandboxError as error:
        pytest.skip(str(error))
    with contextlib.closing(resources):
        gpu = Device("cuda:0", "gpu", "a GPU that has gone", "cuda", "0", "sm_80", 13000)
        plan = make_plan(admit(VerifyRequest(**relu("cuda")), resources.settings))
        plan = replace(plan, program=replace(plan.program, device=gpu))
        monkeypatch.setenv("LD_LIBRARY_PATH", os.environ["NVIDIAS_DRIVER"])
        driver_folders.cache_clear()
        with pytest.raises(SandboxError, match="cuInit: CUDA_ERROR_NO_DEVICE"):
            Job(plan, resources, gpu, InputSource(plan, resources.threads)).run()
