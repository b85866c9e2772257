import contextlib
import os

import pytest

from tests.cluster import BINARIES, Postgres


@pytest.fixture(scope="session")
def postgres():
    if BINARIES is None and os.environ.get("CI") != "true":
        pytest.skip("needs PostgreSQL: apt install postgresql")
    with contextlib.closing(Postgres()) as running:
        yield running
