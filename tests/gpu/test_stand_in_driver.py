"""The whole path of a real GPU, confined, with a stand-in for NVIDIA's driver that the virtual GPU backs."""

import fcntl
import re
import time

import pytest

from app.backends.cuda import toolkit
from app.settings import Settings
from tests.backends import languages
from tests.gpu import cases
from tests.gpu.stand_in.machine import serving
from tests.support import descendants, eventually, kinds

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("language", ["cuda", "triton"])


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("gpu"), version=1000 * toolkit.major(), devices=2) as server:
        yield server


def with_its_ptx(spec):
    if spec["kernel"]["language"] == "cuda":
        spec["kernel"]["options"] = ["-lineinfo"]
    return spec


def relu(language, **fields):
    return with_its_ptx(languages.relu(language, **fields))


@both
def test_it_is_found_taken_by_default_and_timed(gpu, language):
    result = gpu.verify(relu(language, benchmark=True))
    assert result["passed"], result["summary"]
    assert result["device"] == "cuda:0: A stand-in for an NVIDIA A100" and result["confinement"]
    assert result["timing"]["clock"] == "device events" and result["timing"]["median_ms"] > 0


@both
def test_wrong_values_and_a_write_past_the_end_come_back(gpu, language):
    assert kinds(gpu.verify(relu(language, factor=2)))[0] == "mismatch"
    finding = gpu.verify(relu(language, extra=1))["findings"][0]
    assert finding.items() >= {"kind": "out_of_bounds", "tensor": "out", "offset": 1155}.items()


@pytest.mark.parametrize(
    ("last", "kind", "words"),
    [
        ("if (!i) out[-9000] = 1;", "out_of_bounds", "out"),
        ("if (!i) out[1 << 28] = 1;", "out_of_bounds", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("if (!i) *(float *)((char *)out + n) = 1;", "crash", "CUDA_ERROR_MISALIGNED_ADDRESS"),
        ("assert(i != 5);", "crash", "an assertion failed"),
    ],
)
def test_a_fault_is_the_kernels_and_spares_the_next_job(gpu, last, kind, words):
    result = gpu.verify(relu("cuda", last=last))
    assert kinds(result) == [kind] and words in result["summary"], result["summary"]
    assert gpu.verify(relu("cuda"))["passed"]


def test_an_endless_launch_is_a_timeout(gpu):
    assert kinds(gpu.verify(relu("cuda", last="while (*(volatile float *)x != 12345);", timeout_s=1))) == ["timeout"]


def test_much_shared_memory_is_asked_for_and_too_much_is_refused(gpu):
    assert gpu.verify(relu("cuda", kernel={"shared_bytes": 100 << 10}))["passed"]
    assert "the device refuses" in gpu.verify(relu("cuda", kernel={"shared_bytes": 200 << 10}))["summary"]


def test_a_grid_barrier_gets_a_cooperative_launch_if_the_grid_fits(gpu):
    spec = with_its_ptx(cases.request("cooperative_sum.cu", shape=[2, 300]))
    result = gpu.verify(spec)
    assert result["passed"], result["summary"]
    spec["kernel"]["grid"] = [1 << 20]
    assert "grid.sync() needs all blocks to run at once, and only 1,728 can" in gpu.verify(spec)["summary"]


def contexts(result):
    return [(int(device), float(when)) for device, when in re.findall(r"context on (\d+) at (\S+)", result["stderr"])]


def waits_for_a_lock(server):
    with open("/proc/locks") as locks:  # noqa: PTH123
        waiting = re.findall(r"-> FLOCK +\w+ +\w+ +(\d+)", locks.read())
    return set(map(int, waiting)) & set(descendants(server.process.pid))


def test_the_context_is_made_before_the_gpu_is_free(gpu):
    with (Settings(data_dir=gpu.data_dir).locks_dir / "cuda:1").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job = gpu.enqueue(relu("cuda", device="cuda:1"))
        eventually(lambda: waits_for_a_lock(gpu))
        freed = time.monotonic()
    ((device, made),) = contexts(gpu.wait_for(job, "passed"))
    assert device == 1 and made < freed


def test_a_job_takes_another_gpu_if_its_usual_one_is_busy(gpu):
    assert gpu.verify(relu("cuda", device="cuda:0"))["passed"]
    with (Settings(data_dir=gpu.data_dir).locks_dir / "cuda:0").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = gpu.verify(relu("cuda"))
    assert result["passed"] and result["device"].startswith("cuda:1")
    assert [device for device, _ in contexts(gpu.verify(relu("cuda")))] == [1]


def test_a_driver_for_cuda_12(tmp_path):
    with serving(tmp_path, version=12000, compute_mode=3) as old:
        result = old.verify(relu("triton", benchmark=True))
        assert result["passed"] and result["device"].startswith("cuda:0"), result["summary"]
        reply = old.post("/verify", json=relu("cuda"))
        assert reply.json()["passed"] if toolkit.major() == 12 else "cuda12 extra" in reply.text
