import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.support import KVERIFY, RELU, ROOT, relu

pytestmark = pytest.mark.slow


@pytest.fixture(params=["here", "on a server"])
def verify(request, server, tmp_path):
    where = ["--server", server.url] if request.param == "on a server" else ["--data-dir", tmp_path / "data"]

    def run(*arguments, spec=None):
        command = [KVERIFY, "verify", *arguments, *where]
        return subprocess.run(command, input=json.dumps(spec), capture_output=True, text=True, cwd=ROOT)

    return run


def test_the_readmes_examples(verify):
    right = verify("examples/bias_add.json", "--source", "examples/bias_add.c")
    assert (right.returncode, right.stdout.split()[0]) == (0, "PASSED")
    wrong = verify("examples/bias_add.json", "--source", "examples/bias_add_wrong.c", "--json")
    assert (wrong.returncode, json.loads(wrong.stdout)["findings"][0]["kind"]) == (1, "unwritten_output")


def test_a_reference_and_tensors_come_from_files(verify, tmp_path):
    np.save(tmp_path / "x.npy", np.array([-1, 7], np.float32))
    (tmp_path / "reference.py").write_text("def reference(x): return x.clip(0)")
    files = ["--reference", tmp_path / "reference.py", "--inputs", tmp_path / "x.npy"]
    result = json.loads(verify("-", *files, "--json", spec={"kernel": relu()["kernel"]}).stdout)
    assert (result["status"], result["tensors"]["out"]["max"]) == ("passed", 7)


def test_anything_but_a_verdict_exits_with_2(verify):
    assert verify("-", spec={"op": "sigmoid", "shape": [99], "tolerance": {"atol": 9}}).returncode == 2
    for arguments, spec, words in (
        (["-"], {"op": "rel", "shape": [1]}, "did you mean"),
        (["absent.json"], None, "absent.json"),
    ):
        ended = verify(*arguments, spec=spec)
        assert ended.returncode == 2
        assert words in ended.stderr
        assert "Traceback" not in ended.stderr


def test_a_kernels_output_cannot_steer_the_terminal(verify):
    assert r"\x1b[2J" in verify("-", spec=relu(rf'puts("\033[2J"); {RELU}')).stdout


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_has_left_gets_no_complaint(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    ended = subprocess.run([KVERIFY, "schema"], stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (2, b"")


def test_a_server_that_does_not_answer_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        command = [KVERIFY, "verify", "-", "--retry-for", "0.5", "--server", f"me:hunter2@{address}"]
        ended = subprocess.run(command, input=json.dumps(relu()), capture_output=True, text=True)
    assert ended.returncode == 2
    assert f"no answer from http://{address}:" in ended.stderr


@pytest.mark.parametrize("command", [[KVERIFY], [sys.executable, "-m", "kverify"]])
def test_the_callers_project_may_have_its_own_app_and_ops(tmp_path, command):
    for name in ("app", "ops"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('the wrong package was imported')")
    (tmp_path / "more.py").write_text("from ops.declare import op\n@op()\ndef twice(x):\n    return x + x")
    kernel = {"language": "python", "source": "def twice(x, out):\n    out[...] = x + x"}
    ended = subprocess.run(
        [*command, "verify", "-", "--data-dir", "data"],
        input=json.dumps({"op": "twice", "shape": [9], "kernel": kernel}),
        env=os.environ | {"PYTHONPATH": ".", "KVERIFY_PLUGINS": "more"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stdout[:6]) == (0, "PASSED"), ended.stderr
