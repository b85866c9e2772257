"""`failed` means the kernel's fault. Each kernel here is right, and its host is not."""

import contextlib
import os
import platform
import shutil
import signal
import time
import uuid
from pathlib import Path

import pytest

from tests.backends import languages
from tests.cluster import signal_tree
from tests.support import HANG, RELU, Server, descendants, eventually, is_launching, kinds, relu, slow

_SLOW_BUILD = """constexpr long spin(long sum) {
  for (long i = 0; i < 99999; i++) for (long j = 0; j < 99999; j++) sum += j;
  return sum; }
static_assert(spin(0));"""


def is_error(result, said):
    assert (result["status"], said in result["summary"]) == ("error", True), result["summary"]
    return True


def named(name):
    def has_the_name(pid):
        with contextlib.suppress(OSError):
            return name in Path(f"/proc/{pid}/comm").read_text()

    return has_the_name


def find(server, chosen, seen=()):
    return eventually(lambda: [pid for pid in descendants(server.process.pid) if chosen(pid) and pid not in seen])[0]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "--workers", "1") as running:
        yield running


def start(server, request):
    """Once the last job's process has gone."""
    eventually(lambda: not any(map(is_launching, descendants(server.process.pid))))
    return server.enqueue(request)


@pytest.mark.slow
def test_a_pause_does_not_use_up_the_time_limit(alone):
    """The launch needs 40 turns on the processor, so it is still at work when the pause ends."""
    body = f"static int turns; while (turns++ < 40) usleep(5000); {RELU}"
    job = start(alone, relu(body, prelude="#include <unistd.h>", timeout_s=1.5, tune={"UNUSED": [1, 2]}))
    eventually(lambda: any(map(is_launching, descendants(alone.process.pid))))
    signal_tree(alone.process.pid, signal.SIGSTOP)
    time.sleep(2)
    signal_tree(alone.process.pid, signal.SIGCONT)
    table = alone.wait_for(job, "passed", "failed", "error")["tuning"]["candidates"]
    assert [each["status"] for each in table] == ["passed", "passed"]


def test_a_kernel_that_is_killed_once_is_run_again(alone):
    job = start(alone, slow(0.1))
    os.kill(find(alone, is_launching), signal.SIGKILL)
    assert alone.wait_for(job, "passed", "failed", "error")["passed"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_kernel_that_is_killed_again_is_an_error(alone, how):
    job = start(alone, HANG)
    os.kill(first := find(alone, is_launching), how)
    os.kill(find(alone, is_launching, [first]), how)
    assert is_error(alone.wait_for(job, "failed", "error"), f"killed from outside ({how.name})")


@pytest.mark.parametrize("victim", ["cc1plus", "its driver"])
def test_a_compiler_that_is_killed_is_an_error(alone, victim):
    kernel = {"language": "cpp", "options": ["-fconstexpr-ops-limit=1000000000000"]}
    job, seen = alone.enqueue(relu(prelude=_SLOW_BUILD, kernel=kernel)), []
    for _ in range(2):
        seen.append(find(alone, named("cc1plus"), seen))
        os.kill(seen[-1] if victim == "cc1plus" else os.getpgid(seen[-1]), signal.SIGKILL)
    assert is_error(alone.wait_for(job, "failed", "error"), "the compiler was killed from outside")


def test_a_cancelled_build_leaves_no_folder(alone):
    kernel = {"language": "cpp", "options": ["-fconstexpr-ops-limit=1000000000000"]}
    job = alone.enqueue(relu(prelude=_SLOW_BUILD, kernel=kernel))
    folder = Path(f"/proc/{find(alone, named('cc1plus'))}/cwd").readlink()
    assert (folder / "kernel.cpp").exists()
    alone.post(f"/results/{job}/cancel")
    eventually(lambda: not folder.exists())


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        (languages.relu("python", last="import kv_absent.part"), "lacks the Python package kv_absent"),
        (languages.relu("tvm", last="import kv_absent"), "lacks the Python package kv_absent"),
        (languages.relu("python", last="import ctypes; ctypes.CDLL('libkv_absent.so')"), "can't load a library"),
        (languages.relu("python", last="import subprocess; subprocess.run('true')"), "the sandbox forbids"),
        (languages.relu("python", last="import socket; socket.socket(socket.AF_UNIX)"), "the sandbox forbids"),
        (languages.relu("python", last="np.empty(8 << 30, 'u1')"), "KVERIFY_KERNEL_MEMORY"),
        (relu(prelude="#include <kv_absent.h>"), "lacks the header <kv_absent.h>"),
        (relu(kernel={"options": ["-lkv_absent"]}), "lacks the library kv_absent"),
    ],
)
def test_what_the_worker_lacks_or_forbids_is_named(server, request_, said):
    assert is_error(server.verify(request_), said)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="an x86 encoding")
def test_an_instruction_that_the_processor_lacks_is_named(server):
    reserved = '__asm__ volatile(".byte 0xc4, 0xe0, 0x79, 0, 0");'
    assert is_error(server.verify(relu(reserved + RELU)), "processor lacks")


@pytest.mark.parametrize(
    "request_",
    [
        languages.relu("python", last="import numpy.absent"),
        languages.relu("python", last="from numpy import absent"),
        languages.relu("python", last="open('./absent')"),
        languages.relu("python", last="np.empty(1 << 50)"),
        relu(prelude='#include "absent.h"'),
        relu('puts("out of memory") oops;'),
        relu('_Static_assert(0, "Killed signal terminated program: out of memory");'),
        relu("_Float16 half = absent;"),
        languages.relu("cuda", last='printf("out of memory") oops;'),
        languages.relu("triton", last='tl.static_print("out of memory", absent)'),
    ],
)
def test_the_kernels_own_mistakes_that_look_alike_fail(server, request_):
    assert server.verify(request_)["status"] == "failed"


def test_an_obstacle_costs_a_candidate_only_its_own_row(server):
    request = languages.relu("python", last="__import__(['kv_absent', 'os'][WHICH])", tune={"WHICH": [0, 1]})
    result = server.verify(request)
    assert [each["status"] for each in (result, *result["tuning"]["candidates"])] == ["passed", "error", "passed"]


def test_a_build_alone_names_it_too(server):
    assert is_error(server.post("/builds", json=relu(prelude="#include <kv_absent.h>")).json(), "lacks the header")


@pytest.mark.slow
@pytest.mark.needs("pocl-opencl-icd")
def test_a_full_temporary_folder_is_named_and_does_no_lasting_harm(tmp_path):
    (folder := tmp_path / "tmp").mkdir()
    private = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=32m tmpfs "$TMPDIR" && exec "$@"', "sh"]
    requests = [relu(f"// {uuid.uuid4()}\n{RELU}"), languages.relu("python"), languages.relu("opencl", device="cpu")]
    with Server(tmp_path / "data", "--workers", "1", env={"TMPDIR": str(folder)}, within=private) as server:
        built = [request | {"kernel": request["kernel"] | {"defines": {"BUILT": 1}}} for request in requests]
        assert all(server.verify(each)["passed"] for each in built)
        filler = Path(f"/proc/{server.process.pid}/root{folder}/filler")
        for left in (0, 4 << 10, 16 << 10, 256 << 10):
            filler.unlink(missing_ok=True)
            filler.write_bytes(bytes(shutil.disk_usage(filler.parent).free - left))
            for result in map(server.verify, [*requests, *built]):
                assert result["passed"] or is_error(result, "temporary folder"), result["summary"]
        filler.unlink()
        assert all(server.verify(each)["passed"] for each in requests)


@pytest.mark.slow
def test_a_compiler_without_float16_is_named(tmp_path):
    (compiler := tmp_path / "old/bin/cc").parent.mkdir(parents=True)
    compiler.write_text('#!/bin/sh\nexec cc -D_Float16=_Float16_is_unknown "$@"\n')
    compiler.chmod(0o755)
    with Server(tmp_path / "data", "--workers", "1", env={"KVERIFY_CC": str(compiler)}) as server:
        assert is_error(server.verify({"op": "relu", "shape": [9], "dtype": "float16"}), "lacks _Float16")
        assert server.verify(relu("oops"))["status"] == "failed"


@pytest.mark.slow
@pytest.mark.needs("clang", "libclang-rt-dev")
def test_clang_sanitizes(tmp_path):
    with Server(tmp_path, "--workers", "1", env={"KVERIFY_CC": "clang", "KVERIFY_CXX": "clang++"}) as server:
        for language in ("c", "cpp"):
            right = server.verify(relu(sanitize=True, kernel={"language": language}))
            assert right["passed"] and "found nothing" in right["notes"][0], right["summary"]
        for fault, kind in [
            ("volatile float *volatile few = malloc(8); few[2] = 0;", "out_of_bounds"),
            ("volatile int most = INT32_MAX; most = most + 1;", "undefined_behavior"),
        ]:
            assert kinds(server.verify(relu(fault + RELU, sanitize=True))) == [kind]
