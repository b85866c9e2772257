"""Building without launching, and what a machine says that it can do."""

import contextlib
import math
import subprocess
import sys
from dataclasses import replace

import pytest

import ops
from app.backends.capabilities import capabilities
from app.backends.devices import Device
from app.backends.hosted import on_gpu, with_host_code_on_gpu
from app.backends.python import PythonBackend
from app.dispatch.worker_handle import WorkerHandle
from app.planning.admission import admit_build
from app.planning.plan import make_plan
from app.schemas.orders import Order
from app.schemas.request import BuildRequest, VerifyRequest
from app.settings import Settings
from app.worker.doctor import doctor
from app.worker.main import build, verify
from app.worker.resources import Resources
from tests.backends.languages import relu
from tests.support import ROOT

FOUNDING = ["bias_add", "inv_grad", "apply_adagrad", "triangle", "avgpool_grad"]


def built(resources, request):
    return build(BuildRequest.model_validate(request), resources)


@pytest.mark.parametrize("op", FOUNDING)
@pytest.mark.parametrize(("language", "dtypes"), [("cuda", 6), ("triton", 1)])
def test_gpu_kernels_compile_for_sm_90(resources, op, language, dtypes):
    for dtype in sorted(ops.get(op).dtypes)[:dtypes]:
        kernel = {"language": language, "bundled": True}
        result = built(resources, {"op": op, **ops.get(op).example, "dtype": dtype, "kernel": kernel, "arch": "sm_90"})
        assert (result.status, result.passed) == ("built", False), result.summary
        assert ".target sm_90" in result.build.generated_source
        assert "Warning" not in result.build.log


_CUDA = """#include <cuda_runtime.h>
#include <cuda_fp16.h>
#include <cstdint>
#include <math.h>
#include <mma.h>
#include <cooperative_groups.h>
#include <cuda/std/limits>
namespace nn { template <class E, int N> __global__ void relu(const E *x, E *out, int32_t n) { out[N] = x[n]; } }
extern "C" __global__ void plain(const T *x, T *out, std::int64_t n) { out[0] = fmaxf(x[n], -FLT_MAX); }
__global__ void mangled(const float *x, float *out, float n) { out[0] = __half(n * INFINITY + INT32_MAX); }
"""


@pytest.mark.parametrize("entry", ["nn::relu<T, 4>", "nn::relu<float, 2>", "plain", "mangled", "_Z7mangledPKfPff"])
def test_cuda_entries_may_be_plain_templated_or_mangled(resources, entry):
    result = built(resources, relu("cuda", kernel={"source": _CUDA, "entry": entry, "defines": {"T": "=x.ctype"}}))
    assert result.status == "built", result.summary


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"last": "no_such_name();"}, "line 4"),
        ({"kernel": {"entry": "absent"}}, "kernel.entry"),
        ({"kernel": {"entry": "_Z6absentv"}}, "kernel.entry"),
        ({"kernel": {"args": ["x", "out"]}}, "2 args for 3 parameters"),
        ({"kernel": {"args": ["x", "out", "x"]}}, "x is passed"),
        ({"last": f'\n#include "{__file__}"'}, "line 5"),
    ],
)
def test_a_cuda_build_error_says_why(resources, change, said):
    result = built(resources, relu("cuda", **change))
    assert (result.status, result.id, result.findings[0].kind) == ("failed", None, "build_error")
    assert said in result.summary


@pytest.mark.parametrize(
    "change",
    [
        {"last": "constexpr float lowest = -INFINITY, unknown = NAN; out[0] = lowest + unknown + HUGE_VALF;"},
        {"last": "out[0] = LOW + NONE;", "kernel": {"defines": {"LOW": -math.inf, "NONE": math.nan}}},
        {"last": "const uint row = M_PI_2;\n#include <string.h>"},
        {"kernel": {"options": ["-std=c++14"]}},
    ],
)
def test_what_nvcc_takes_builds(resources, change):
    result = built(resources, relu("cuda", **change))
    assert result.status == "built", result.summary


def test_a_build_for_a_gpu_may_use_its_own_instructions(resources):
    plan = make_plan(
        admit_build(BuildRequest(**relu("cuda", last='asm volatile("wgmma.fence.sync.aligned;");')), resources.settings)
    )
    program = replace(plan.program, device=Device("cuda:0", "gpu", "H100", "cuda", address="0", arch="sm_90"))
    assert plan.backend.build(plan.backend.recipe(program), resources.jail).error == ""


@pytest.mark.parametrize("fault", [{}, {"hang": True}, {"extra": 2}, {"last": "out[1L << 40] = 0;"}])
def test_the_gpu_tests_own_kernels_compile(resources, fault):
    assert built(resources, relu("cuda", **fault)).status == "built"


@pytest.mark.slow
def test_a_worker_builds_and_its_kernel_id_is_reused(resources):
    worker = WorkerHandle(resources.settings)
    try:
        worker.wait_until_ready()
        worker.send(Order(BuildRequest.model_validate(relu("tvm")), builds_only=True))
        first, _ = worker.receive()
    finally:
        worker.close()
    assert "define" in first.build.generated_source
    again = built(resources, relu("tvm"))
    assert (again.id, again.build.cached, again.build.generated_source) == (
        first.id,
        True,
        first.build.generated_source,
    )
    verdict, _ = verify(VerifyRequest(op="relu", shape=[1155], kernel={"id": first.id}), resources)
    assert (verdict.status, verdict.build.cached) == ("passed", True)


def test_defines_beside_an_id_change_the_kernel(resources):
    kernel_id = built(resources, relu("python", factor="FACTOR", kernel={"defines": {"FACTOR": 1}})).id
    for defines, status in (({}, "passed"), ({"FACTOR": 2}, "failed")):
        request = VerifyRequest(op="relu", shape=[9], kernel={"id": kernel_id, "defines": defines})
        assert verify(request, resources)[0].status == status


@pytest.mark.parametrize(
    "language", ["cuda", "triton", pytest.param("opencl", marks=pytest.mark.needs("pocl-opencl-icd")), "python"]
)
@pytest.mark.slow
def test_starters_build(server, resources, language):
    detail = server.get("/ops/avgpool_grad").json()
    result = built(resources, detail["example"] | {"kernel": detail["starters"][language]})
    assert result.status == "built", result.summary


def test_the_tvm_starter_is_called_and_lacks_only_its_result(server, resources):
    detail = server.get("/ops/avgpool_grad").json()
    result = built(resources, detail["example"] | {"kernel": detail["starters"]["tvm"]})
    assert "expected avgpool_grad_kernel to return out" in result.summary


@pytest.mark.parametrize(
    ("confinement", "wrapper", "printed"),
    [
        ("landlock", True, ["yes", "written", "refused", "refused", "refused"]),
        ("namespaces", True, ["yes", "written", "written", "refused", "refused"]),
        ("landlock", False, ["None", "written", "refused", "refused", "refused"]),
        ("namespaces", False, ["None", "written", "refused", "refused", "refused"]),
    ],
)
def test_the_rules_for_a_gpu(tmp_path, monkeypatch, server, confinement, wrapper, printed):
    """With a wrapper, a tool starts the kernel's process, as compute-sanitizer does."""
    plain = PythonBackend.needs

    def wrapped(*given):
        needs = on_gpu(plain(*given))
        readable = (*needs.readable, sys.prefix, sys.base_prefix, str(ROOT / "app"))
        tool = ("/usr/bin/env", "WRAPPED=yes", "/bin/sh", "-c", '"$@"; :', "forking")
        return replace(needs, readable=readable, wrapper=tool if wrapper else ())

    monkeypatch.setattr(PythonBackend, "needs", wrapped)
    spec = relu("python")
    spec["kernel"]["source"] += f"""import os
print(os.environ.get("WRAPPED"))
assert open("/proc/version").read() and os.listdir("/sys/class")
own = f"self/task/{{os.getpid()}}/comm", "self/oom_score_adj"
others = "sys/kernel/hostname", "{server.process.pid}/environ"
for entry, mode in zip([*own, *others], [os.O_WRONLY] * 3 + [os.O_RDONLY]):
    try: print(os.close(os.open(f"/proc/{{entry}}", mode)) or "written")
    except OSError: print("refused")
"""
    with contextlib.closing(Resources(Settings(data_dir=tmp_path, confinement=confinement))) as resources:
        verdict, _ = verify(VerifyRequest(**spec), resources)
    assert (verdict.status, verdict.stdout.split()) == ("passed", printed), verdict.summary


@pytest.mark.parametrize("confinement", ["landlock", "namespaces"])
def test_host_code_beside_a_gpus_driver_sees_and_reaches_no_other_process(tmp_path, monkeypatch, server, confinement):
    plain = PythonBackend.needs
    monkeypatch.setattr(PythonBackend, "needs", lambda *given: with_host_code_on_gpu(plain(*given)))
    spec = relu("python")
    spec["kernel"]["source"] += f"""import fcntl, os, socket
assert open("/proc/self/maps").read() and open("/proc/devices").read()
os.close(os.open(f"/proc/self/task/{{os.getpid()}}/comm", os.O_WRONLY))
own = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
for attempt in (
    lambda: open("/proc/{server.process.pid}/cmdline"),
    lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
    lambda: fcntl.fcntl(own, fcntl.F_SETOWN, os.getpid()),
    lambda: fcntl.ioctl(own, 0x8901, bytes(4)),
):
    try: print(attempt())
    except OSError: print("refused")
"""
    with contextlib.closing(Resources(Settings(data_dir=tmp_path, confinement=confinement))) as resources:
        verdict, _ = verify(VerifyRequest(**spec), resources)
    assert (verdict.status, verdict.stdout.split()) == ("passed", ["refused"] * 4), verdict.summary


@pytest.mark.slow
def test_namespaces_work_where_a_container_has_covered_parts_of_proc():
    covered = ["unshare", "-Urm", "sh", "-c", 'mount --bind /dev/null /proc/kallsyms && exec "$@"', "sh"]
    tests = [sys.executable, "-m", "pytest", f"{__file__}::test_the_rules_for_a_gpu", "-k", "namespaces"]
    ended = subprocess.run([*covered, *tests], cwd=ROOT, capture_output=True, text=True, timeout=180)
    assert "2 passed" in ended.stdout, ended.stdout


@pytest.mark.needs("pocl-opencl-icd")
@pytest.mark.slow
def test_the_doctor_tries_each_language(tmp_path):
    text, healthy = doctor(Settings(data_dir=tmp_path))
    assert healthy, text
    assert "opencl    runs on opencl:" in text


def test_a_missing_language_says_what_to_install(tmp_path):
    languages = {each.name: each for each in capabilities(Settings(data_dir=tmp_path, cxx="absent")).languages}
    assert (languages["cpp"].builds, languages["cpp"].hints) == (False, ["apt install g++"])
    assert languages["cuda"].builds


@pytest.mark.slow
def test_the_service_imports_no_compiler_and_no_driver():
    program = """import sys, app.api.application, app.worker.main, app.backends.capabilities as found, app.settings
found.capabilities(app.settings.Settings())
print({"cuda.bindings", "pyopencl", "triton", "tvm", "torch"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
