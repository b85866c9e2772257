"""The private service, and the pytest plug-in, in a project with an `app` and an `ops` of its own."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from kverify import ServiceError, private
from kverify.client import Client
from tests.python.sending import run_pytest
from tests.support import ROOT, eventually, kverify, written

PROJECT = {
    "app/__init__.py": "NAME = 'theirs'",
    "ops/__init__.py": "",
    "ops/rows.py": "def relu(x, out):\n    out[...] = x.clip(0)",
    "conftest.py": "import pytest\nFLOOR = 1\n",
    "test_rows.py": """
import app, conftest, kverify, pytest
from ops.rows import relu

open("ran", "a").write("x")

@pytest.mark.parametrize("size", [3, 4, 5])
def test_right(size):
    kverify.check(relu, op="relu", shape=[size])
    assert app.NAME == "theirs"

def test_wrong():
    passed = kverify.verify(lambda x: x.clip(conftest.FLOOR), op="relu", shape=[9]).passed
    assert passed
""",
}


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths are too long for a socket
        settings = {"XDG_RUNTIME_DIR": folder, "KVERIFY_DATA_DIR": str(tmp_path / "data"), "KVERIFY_WORKERS": "1"}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("KVERIFY_SERVER", raising=False)
        yield Path(folder, "kverify")


@pytest.mark.slow
def test_one_service_serves_every_process_until_it_is_stopped(tmp_path, runtime):
    output = run_pytest(written(tmp_path / "project", PROJECT), "-n", "2")
    assert "1 failed, 3 passed" in output, output
    assert re.search(r"- kverify -+\nFAILED  relu float32 \[9\]", output)
    assert (tmp_path / "project/ran").read_text() == "xx"
    (socket,), (store,) = runtime.glob("*.sock"), (tmp_path / "data/private").iterdir()
    assert runtime.stat().st_mode & 0o777 == 0o700

    assert kverify("verify", ROOT / "examples/bias_add.json", ROOT / "examples/bias_add.c").returncode == 0
    assert (list(runtime.glob("*.sock")), list(store.parent.iterdir())) == ([socket], [store])
    assert kverify("stop").stdout.endswith(": 1\n")
    eventually(lambda: not store.exists())


@pytest.mark.slow
def test_it_ends_when_idle(tmp_path, runtime, monkeypatch):
    monkeypatch.setenv("KVERIFY_IDLE_S", "1")
    assert kverify("verify", "-", input='{"op": "relu", "shape": [3]}').returncode == 0
    eventually(lambda: os.listdir(runtime) == ["lock"] and not os.listdir(tmp_path / "data/private"))  # noqa: PTH208


@pytest.mark.slow
def test_the_option_names_a_service(tmp_path, runtime, server):
    assert "3 passed" in run_pytest(written(tmp_path, PROJECT), "-k", "right", f"--kverify-server={server.url}")
    assert not runtime.exists()


@pytest.mark.slow
def test_a_service_that_cannot_start_says_why(runtime, monkeypatch):
    monkeypatch.setenv("KVERIFY_WORKERS", "none")
    with pytest.raises(ServiceError, match=r"did not start: .*bad setting: workers"):
        Client(None).result("a")


def test_a_folder_that_others_can_enter_is_refused(runtime):
    runtime.mkdir()
    runtime.chmod(0o755)
    with pytest.raises(ServiceError, match="must be a folder of your own with mode 700"):
        Client(None)


def test_other_code_or_other_settings_meet_another_service(tmp_path, monkeypatch):
    def name(**environment):
        private._stamp.cache_clear()
        return private._name(environment)

    monkeypatch.setattr(private, "_INSTALLED", written(tmp_path, {"ops/a.py": "", "site-packages/a": ""}))
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    os.utime(tmp_path / "site-packages", (0, 0))
    names = [name(), name(TERM="dumb"), name(CUDA_VISIBLE_DEVICES="1")]
    for file in ("ops/a.py", "site-packages/b"):
        written(tmp_path, {file: "changed"})
        names.append(name())
    assert (names[0] == names[1], len(set(names))) == (True, 4)
