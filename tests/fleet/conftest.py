import contextlib

import pytest

from tests.cluster import Postgres


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as running:
        yield running
