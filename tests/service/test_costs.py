"""No small request makes the service spend much memory or time before it answers."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from app.planning.admission import admit
from app.planning.plan import make_plan
from app.planning.variations import edge_cases
from app.schemas.request import VerifyRequest
from app.settings import Settings, usable_memory
from ops.memory import reference_bytes
from tests.support import Server, check_large_outputs_take_turns, eventually, relu

ZEROS = {"language": "python", "source": "def kernel(*tensors): tensors[-1][...] = 0"}
PLANE_MAX = {"language": "python", "source": "def kernel(x, out): out[...] = x.max((2, 3), keepdims=True)"}
RARE = relu(tune={f"T{at}": [1, 2, 4, 8] for at in range(8)}, restrictions=["T0*T1*T2*T3*T4*T5 == 1"])


def refusal(reply):
    assert reply.status_code == 422, reply.text
    return reply.json()["detail"]


@pytest.mark.parametrize("window", [1500, 10_000, 1 << 30])
def test_a_window_far_wider_than_its_plane_gets_its_verdict(server, window):
    attrs = {"kernel": [window, window], "stride": [2, 2], "pad": "SAME"}
    request = {"op": "maxpool", "shape": [2, 3, 10, 12], "attrs": attrs}
    assert [server.verify(request | {"kernel": each})["status"] for each in (PLANE_MAX, ZEROS)] == ["passed", "failed"]


def test_a_wide_dilation_gets_its_verdict(server):
    centre = "def kernel(x, w, out): out[...] = x * w[0, 0, 1, 1]"
    request = {
        "op": "conv2d",
        "shapes": {"x": [2, 1, 9, 11], "w": [1, 1, 3, 3]},
        "attrs": {"dilation": [1 << 20, 1 << 20], "pad": "SAME"},
    }
    kernels = ({"language": "python", "source": centre}, ZEROS)
    assert [server.verify(request | {"kernel": each})["status"] for each in kernels] == ["passed", "failed"]


@pytest.mark.parametrize(
    "request_",
    [
        {"op": "maxpool", "shape": [1, 1, 2, 2], "attrs": {"kernel": [1500, 1500], "pad": [1499] * 4}},
        {"op": "resize_bilinear", "shape": [1, 1, 1, 1 << 20], "attrs": {"size": [1, 1 << 20]}},
        {"op": "attention", "shapes": {"q": [1, 1, 1 << 22, 1], "k": [1, 1, 1 << 22, 1]}, "dtype": "float16"},
    ],
    ids=lambda each: each["op"],
)
def test_small_tensors_are_refused_if_their_reference_needs_too_much(request_):
    with pytest.raises(ValueError, match="the reference needs about"):
        admit(VerifyRequest(**request_, kernel=ZEROS), Settings(max_tensor_bytes="8GiB"))


def test_no_edge_shape_needs_more_than_the_limit():
    request = {"op": "maxpool", "shape": [1, 1, 2, 2], "attrs": {"kernel": [999, 999], "pad": "SAME"}}
    plan = make_plan(admit(VerifyRequest(**request, kernel=ZEROS, dynamic=True), Settings(max_tensor_bytes="50MB")))
    assert 0 < max(reference_bytes(each.layout, each.inputs, in_parts=True) for each in edge_cases(plan)) <= 50e6


@pytest.mark.parametrize(
    ("memberships", "files", "limit"),
    [
        ("0::/", {"memory.max": 1 << 29}, 1 << 29),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 1 << 28}, 1 << 28),
        ("5:cpu:/x\n4:memory:/docker/unseen\n0::/", {"memory/memory.limit_in_bytes": 1 << 27}, 1 << 27),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": 9223372036854771712}, None),
    ],
)
def test_the_memory_is_that_of_the_cgroup(tmp_path, memberships, files, limit):
    machine = usable_memory(tmp_path)
    for name, text in {"proc/self/cgroup": memberships, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == (limit or machine)


@pytest.mark.slow
def test_jobs_wait_for_the_room_that_an_own_references_outputs_take(tmp_path):
    with Server(tmp_path, "--workers", "2", env={"KVERIFY_MAX_TENSOR_BYTES": "100MB"}) as server:
        check_large_outputs_take_turns(server)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"shapes": {f"x{at}": [-1] * 8 for at in range(230_000)}}, r"(shapes|cases): passes the limit of .* values"),
        ({"dtypes": dict.fromkeys(map(str, range(2000)), 1)}, "dtypes: has 2,000 entries"),
        ({"attrs": {"a": [0] * 70_000}}, "attrs(.a)?: passes the limit of 65,536 values"),
        ({"shape": ["x"] * 70_000}, "shape: passes the limit"),
        ({"tune": {f"T{at}": [[]] * 1000 for at in range(32)}}, r"tune.T0\[0]"),
    ],
    ids=["shapes", "dtypes", "attrs", "shape", "tune"],
)
@pytest.mark.parametrize("path", ["/verify", "/builds", "/suites"])
def test_a_huge_collection_is_refused_before_its_items_are_checked(server, path, fields, words):
    request = {"op": "relu", **fields}
    body = json.dumps({"cases": [request]} if path == "/suites" else request, separators=",:")
    assert re.search(words, refusal(server.post(path, content=body)))


def test_punctuation_in_a_source_is_no_value(server):
    assert server.verify(relu(prelude="/*" + '\\",[{' * 70_000 + "*/"))["passed"]


def test_a_suite_may_tune_only_so_much(server):
    suite = {"defaults": RARE, "matrix": {"seed": list(range(2000))}}
    assert "100,000 candidates" in refusal(server.post("/suites", json=suite))


def test_a_long_search_for_combinations_is_left_to_a_worker(server):
    slow_and_false = [" + ".join(["T0"] * 45) + " > 0"] * 31 + ["T0 < 0"]
    job = server.enqueue(RARE | {"restrictions": slow_and_false})
    assert server.post(f"/results/{job}/cancel").json()["status"] == "cancelled"


@pytest.mark.slow
def test_a_stop_waits_neither_for_a_suite_that_is_being_checked_nor_for_half_a_body(tmp_path):
    def busy_ticks():
        return int(Path(f"/proc/{server.process.pid}/stat").read_text().split()[13])

    defines = {f"D{at}": "=" + " + ".join(["x.size"] * 30) for at in range(100)}
    suite = {"defaults": relu(kernel={"defines": defines}), "matrix": {"seed": list(range(10_000))}}
    with Server(tmp_path, "--workers", "1") as server, ThreadPoolExecutor() as caller:
        stalled = socket.create_connection(("127.0.0.1", server.port))
        stalled.sendall(b"POST /verify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        idle, answer = busy_ticks(), caller.submit(server.post, "/suites", json=suite)
        eventually(lambda: busy_ticks() > idle + 30)
        assert server.get("/ready").status_code == 200
        server.process.terminate()
        assert answer.result().status_code == 503
        server.process.wait(60)
        stalled.close()
