import pytest
from hypothesis import settings

from app.backends.devices import cuda_devices
from tests.support import Server

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), env={"A_SECRET": "only for the service"}) as running:
        yield running


@pytest.fixture(autouse=True)
def _gpu_tests_need_a_gpu(request):
    if request.node.get_closest_marker("gpu") and not cuda_devices():
        (pytest.fail if request.config.option.markexpr == "gpu" else pytest.skip)("there is no NVIDIA GPU")
