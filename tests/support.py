"""Helpers that several test files use."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[1]
KVERIFY = str(Path(sys.executable).with_name("kverify"))
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("math", "stdint", "stdio", "stdlib", "string"))
RELU = "for (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];"


def relu(body=RELU, *, prelude="", shape=(1155,), kernel=None, **fields):
    """A request for a float32 relu kernel with this body, which has `x`, `out` and `n`."""
    source = f"{prelude}\n{HEADERS}void kernel(float *x, float *out, int64_t n) {{\n{body}\n}}\n"
    kernel = {"source": source, "args": ["x", "out", "int64:x.size"], **(kernel or {})}
    return {"op": "relu", "shape": list(shape), "kernel": kernel, **fields}


def slow(seconds, **fields):
    """A right kernel that takes this long in each of its trials."""
    return relu(f"usleep({int(seconds * 1e6)}); {RELU}", prelude="#include <unistd.h>", **fields)


HANG = relu("for (;;) usleep(100000);", prelude="#include <unistd.h>", timeout_s=600)


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def kverify(*arguments, env=None, **options):
    """The command, run to its end, with none of the variables that a CI system around these tests may have set."""
    clean = {name: value for name, value in os.environ.items() if not re.match("GITHUB_|CI_|KVERIFY_SERVER", name)}
    command = [KVERIFY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=clean | (env or {}), timeout=180, **options)


def eventually(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return outcome


def check_large_outputs_take_turns(server):
    """For two workers with 100 MB in all. Only running its reference shows that each job takes 80 MB."""
    outer = {
        "reference": {"source": "def reference(x, y): return x[:, None] * y"},
        "shapes": {"x": [5000], "y": [4000]},
        "kernel": {"source": "#include <unistd.h>\nvoid kernel(float *x, float *y, float *out) { pause(); }"},
        "timeout_s": 600,
    }
    jobs = [server.enqueue(outer), server.enqueue(outer)]

    def statuses():
        return sorted(server.result(job)["status"] for job in jobs)

    assert server.post("/builds", json=relu()).json()["id"]  # had both gone on, no worker would be free
    eventually(lambda: statuses() == ["queued", "running"])
    # Each goes back to the queue for a moment, once its size is known.
    running = eventually(lambda: [job for job in jobs if server.result(job)["status"] == "running"])
    server.post(f"/results/{running[0]}/cancel")
    eventually(lambda: statuses() == ["cancelled", "running"])


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def is_launching(pid):
    """Whether it has loaded a C kernel, besides the worker's own library."""
    with contextlib.suppress(OSError):
        return len(re.findall(r"r-xp.*memfd:library", Path(f"/proc/{pid}/maps").read_text())) > 1


class Server(httpx.Client):
    """A real `kverify serve`, and a client for it."""

    def __init__(self, data_dir, *arguments, env=None, cwd=None, stderr=None, within=()):
        self.data_dir = data_dir
        self.process = subprocess.Popen(
            [*within, KVERIFY, "serve", "--port", "0", "--data-dir", data_dir, *arguments],
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            env=os.environ | (env or {}),
            cwd=cwd,
        )
        self.port = int(re.search(r":(\d+),", self.process.stdout.readline())[1])
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(base_url=self.url, timeout=400, trust_env=False)

    def verify(self, request):
        reply = self.post("/verify", json=request)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def enqueue(self, request):
        reply = self.post("/verify?wait=false", json=request)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def result(self, job):
        return self.get(f"/results/{job}").json()

    def wait_for(self, job, *statuses):
        return eventually(lambda: (result := self.result(job))["status"] in statuses and result)

    def __exit__(self, *details):
        self.process.terminate()
        self.process.communicate(timeout=30)
        super().__exit__(*details)


def written(folder, files):
    """Writes a project's files, by their paths."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
