import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from app.backends.devices import cuda_devices
from app.importing import seldom_collecting
from tests import code_paths, system
from tests.support import Server

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
# Hypothesis also draws the constants of whichever of our modules are loaded, and that depends on the earlier tests.
# It has no setting for this. Patched so, a release that renames the function stops the run.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", lambda: providers._local_constants)
code_paths.pin_before_import()

_FIXTURES_NEED = {"browser": "chromium", "postgres": "postgresql"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run one case of most tests, in about a minute")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with seldom_collecting():
        collected = yield
    gc.freeze()  # or each full collection walks all the tests and libraries again
    return collected


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        chosen = quick_tier(items)
        config.hook.pytest_deselected(items=[each for each in items if each not in chosen])
        items[:] = [each for each in items if each in chosen]


def quick_tier(items):
    """The first case of every test. A folder's slow tests count as one."""
    firsts = {}
    for item in items:
        firsts.setdefault(item.path.parent if item.get_closest_marker("slow") else (item.path, item.originalname), item)
    return set(firsts.values())


def pytest_collection_finish():
    if torch := sys.modules.get("torch"):
        code_paths.pin(torch)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    needed = {package for mark in item.iter_markers("needs") for package in mark.args}
    needed |= {package for fixture, package in _FIXTURES_NEED.items() if fixture in item.fixturenames}
    if missing := sorted(each for each in needed if not system.is_present(each)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs: apt install {' '.join(missing)}")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    env = {"A_SECRET": "only for the service", "KVERIFY_BUILD_TIMEOUT_S": "300"}  # nvcc is slow on a busy machine
    with Server(tmp_path_factory.mktemp("data"), env=env) as running:
        yield running


@pytest.fixture(autouse=True)
def _new_layers_get_the_same_weights():
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture(autouse=True)
def _gpu_tests_need_a_gpu(request):
    if request.node.get_closest_marker("gpu") and not cuda_devices():
        (pytest.fail if request.config.option.markexpr == "gpu" else pytest.skip)("there is no NVIDIA GPU")
