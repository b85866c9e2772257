"""`kverify run` and `kverify compare`."""

import contextlib
import json
import os
import pty
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from tests.support import KVERIFY, RELU, ROOT, Server, eventually, kverify, relu

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples/suite.yaml"


@pytest.fixture
def broken(tmp_path):
    """The example suite, once its kernel has lost its remainder loop."""
    shutil.copy(ROOT / "examples/bias_add_wrong.c", tmp_path / "bias_add.c")
    return shutil.copy(EXAMPLE, tmp_path / "my suite.yaml")


def saved(tmp_path, suite):
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    return tmp_path / "suite.json"


def test_a_suite_runs_with_no_server_beside_one_that_has_the_data_directory(server, broken):
    ended = kverify("run", broken, "--data-dir", server.data_dir, "--workers", "1")
    assert (ended.returncode, ended.stdout.splitlines()[-1]) == (1, "FAILED  examples: 7 passed, 2 failed")


def test_a_pipeline_gets_reports_a_replay_command_and_a_comparison(server, broken, tmp_path):
    branch, before, after = str(uuid.uuid4()), tmp_path / "before.json", tmp_path / "new" / "after.json"
    env = {"KVERIFY_SERVER": server.url, "GITHUB_SHA": "abc", "GITHUB_HEAD_REF": "", "GITHUB_REF_NAME": branch}
    assert kverify("run", EXAMPLE, "--json", before, env=env).returncode == 0
    assert json.loads(before.read_text())["cases"][0]["labels"] == {"commit": "abc", "branch": branch}

    env["GITHUB_STEP_SUMMARY"] = str(tmp_path / "summary.md")
    reports = ["--json", after, "--junit", tmp_path / "junit.xml", "--baseline", f"branch={branch}"]
    ended = kverify("run", broken, *reports, env=env)
    assert (ended.returncode, "never written" in ended.stdout, "2 newly failing" in ended.stdout) == (1, True, True)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "2"
    assert "**newly failing** ` bias_add 33x35 `" in (tmp_path / "summary.md").read_text()

    command = next(line for line in ended.stdout.splitlines() if line.startswith("  replay"))
    assert "examples: 1 failed" in kverify(*shlex.split(command)[2:]).stdout
    assert [kverify("compare", *pair).returncode for pair in ((before, after), (after, before))] == [1, 0]
    ids = [json.loads(path.read_text())["id"] for path in (before, after)]
    assert len(json.loads(kverify("compare", *ids, "--json", env=env).stdout)["newly_failing"]) == 2


def test_filters_and_shards_choose_cases(server, tmp_path):
    def chosen(*arguments):
        ended = kverify("run", EXAMPLE, "--server", server.url, "--json", tmp_path / "run.json", *arguments)
        assert ended.returncode == 0, ended.stderr
        return [case["name"] for case in json.loads((tmp_path / "run.json").read_text())["cases"]]

    assert chosen("--tag", "SMOKE", "-k", "1x1") == ["bias_add 1x1"]
    assert chosen("--exclude-tag", "smoke", "-k", "inv*16") == ["inv_grad float16 33x35"]
    shards = [chosen("--shard", f"{index}/2") for index in (1, 2)]
    assert (list(map(len, shards)), len({*shards[0], *shards[1]})) == ([5, 4], 9)


def test_no_cases_or_an_invalid_one_exits_with_2(server, tmp_path):
    (tmp_path / "bad.yaml").write_text("cases:\n  - {op: relu, shape: [3]}\n  - op: relu\n    shape: [3, -1]\n")
    for arguments, words in (
        ([EXAMPLE, "--tag", "absent"], "no case to run"),
        ([EXAMPLE, "--shard", "10/10"], "no case to run"),
        ([EXAMPLE, tmp_path / "bad.yaml"], "bad.yaml:4:16: cases[1].shape[1]"),
    ):
        ended = kverify("run", *arguments, "--server", server.url)
        assert (ended.returncode, ended.stdout, words in ended.stderr) == (2, "", True), ended.stderr


def test_a_terminal_gets_a_bar(server):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([KVERIFY, "run", EXAMPLE, "--server", server.url], stdout=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # which is how a terminal's output ends
            while part := os.read(ours, 1 << 16):
                shown += part
    os.close(ours)
    assert process.returncode == 0 and b"[########################] 9/9" in shown


def test_the_client_needs_nothing_heavy_and_nothing_of_linux(server):
    barred = ["fcntl", "resource", "pwd", "termios", "numpy", "pydantic", "sqlalchemy", "app.sandbox", "app.settings"]
    script = f"import sys; sys.modules.update(dict.fromkeys({barred}))\n"
    script += "from kverify.__main__ import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "run", EXAMPLE, "--server", server.url]
    ended = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert ended.returncode == 0, ended.stderr


def test_a_cancelled_pipeline_frees_the_workers(server, tmp_path):
    name = str(uuid.uuid4())
    suite = saved(tmp_path, {"name": name, "cases": [relu(name="quick"), relu("for (;;) {}", timeout_s=600)]})
    with subprocess.Popen([KVERIFY, "run", suite, "--server", server.url], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 2
    assert server.get("/suites", params={"name": name}).json()["items"][0]["status"] == "cancelled"


def test_a_lost_answer_runs_nothing_twice(server, tmp_path):
    """Through a relay that drops the first connection just as the service answers on it."""
    name = str(uuid.uuid4())

    def carry(source, sink, drop):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not drop:
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def relay(listener):
        for drop in (True, False):
            with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", server.port)) as service:
                threading.Thread(target=carry, args=(client, service, False), daemon=True).start()
                carry(service, client, drop)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        suite = saved(tmp_path, {"name": name, "cases": [relu()]})
        assert kverify("run", suite, "--server", f"127.0.0.1:{listener.getsockname()[1]}").returncode == 0
    assert len(server.get("/suites", params={"name": name}).json()["items"]) == 1


def test_a_run_survives_a_restart(tmp_path):
    slow = relu(f"usleep(100000); {RELU}", prelude="#include <unistd.h>")
    suite = saved(tmp_path, {"defaults": slow, "matrix": {"shape": [[5], [6], [7]]}})
    with ThreadPoolExecutor() as threads:
        with Server(tmp_path / "data", "--workers", "1") as first:
            run = threads.submit(kverify, "run", suite, "--server", first.url)
            eventually(lambda: first.get("/results?status=passed").json()["items"])
            first.process.kill()
        with Server(tmp_path / "data", "--workers", "1", "--port", str(first.port)) as second:
            assert run.result().returncode == 0, run.result().stderr
            assert len(second.get("/results").json()["items"]) == 3


@pytest.mark.needs("curl")
def test_the_curl_gate_passes_only_a_right_kernel(server):
    env = os.environ | {"KVERIFY_SERVER": server.url, "no_proxy": "*"}
    for source, exit_code in (("bias_add.c", 0), ("bias_add_wrong.c", 22)):
        command = ["sh", "ci/gate.sh", "bias_add.json", source]
        assert subprocess.run(command, cwd=ROOT / "examples", env=env, capture_output=True).returncode == exit_code
