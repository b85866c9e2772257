import contextlib

import pytest

from app.settings import Settings
from app.worker.resources import Resources


@pytest.fixture(scope="session")
def resources(tmp_path_factory):
    with contextlib.closing(Resources(Settings(data_dir=tmp_path_factory.mktemp("resources")))) as made:
        yield made
