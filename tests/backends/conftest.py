import contextlib

import pytest

from app.backends.devices import cuda_devices
from app.settings import Settings
from app.worker.resources import Resources


@pytest.fixture(autouse=True)
def _gpu_tests_need_a_gpu(request):
    if request.node.get_closest_marker("gpu") and not cuda_devices():
        (pytest.fail if request.config.option.markexpr == "gpu" else pytest.skip)("there is no NVIDIA GPU")


@pytest.fixture(scope="session")
def resources(tmp_path_factory):
    with contextlib.closing(Resources(Settings(data_dir=tmp_path_factory.mktemp("resources")))) as made:
        yield made
