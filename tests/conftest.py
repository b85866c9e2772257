import pytest
from hypothesis import settings

from tests.support import Server

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), env={"A_SECRET": "only for the service"}) as running:
        yield running
