import pytest


@pytest.fixture
def served(server, monkeypatch):
    monkeypatch.setenv("KVERIFY_SERVER", server.url)
    return server
