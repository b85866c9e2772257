"""What can be held true of the GPU's path on a machine that has none."""

import re

import pytest

from app.backends.cuda import compute_sanitizer, toolkit
from app.backends.devices import Device
from tests.backends.languages import relu
from tests.gpu.cases import request

_START = "========= COMPUTE-SANITIZER\n"


@pytest.mark.parametrize(
    ("name", "dtype"), [("cooperative_sum.cu", None), ("cub_rms_norm.cu", None), ("scaled_matmul.py", "float8_e4m3fn")]
)
def test_kernels_build_for_an_h100(server, name, dtype):
    result = server.post("/builds", json=request(name, dtype, arch="sm_90")).json()
    assert result["status"] == "built", result
    assert ("%envreg" in result["build"]["generated_source"]) == name.startswith("cooperative")


@pytest.mark.parametrize(
    ("output", "objection"),
    [
        (f"{_START}a kernel's own words\n========= ERROR SUMMARY: 0 errors\n", None),
        (f"{_START}========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n", None),
        (
            f"{_START}========= It didn't track the launch.\n========= ERROR SUMMARY: 0 errors\n",
            "It didn't track the launch.",
        ),
        (f"{_START}========= ERROR SUMMARY: 2 errors\n", "ERROR SUMMARY: 2 errors"),
        (_START, "it gave no summary"),
    ],
)
def test_only_a_clean_summary_is_a_sanitizers_pass(output, objection):
    assert compute_sanitizer.objection(output) == objection


@pytest.mark.parametrize(
    ("release", "arch", "driver", "lack"),
    [
        (12, "sm_70", 12000, ""),
        (12, "sm_90", 13000, ""),
        (13, "sm_75", 13000, ""),
        (13, "sm_80", 12040, r"a driver for CUDA 13, and that of cuda:0 supports 12\.4 \(.*cuda12 extra.*"),
        (13, "sm_70", 13000, r"sm_75 or newer, and cuda:0 is sm_70 \(.*cuda12 extra.*"),
        (13, "sm_80", 11080, r"a driver for CUDA 13, and that of cuda:0 supports 11\.8"),
    ],
)
def test_what_an_old_driver_or_gpu_lacks(release, arch, driver, lack):
    assert re.fullmatch(lack, toolkit.lack(Device("cuda:0", "gpu", "a GPU", "cuda", "0", arch, driver), release))


def test_an_architecture_that_nvrtc_lacks_is_not_the_kernels_fault(server):
    result = server.post("/builds", json=relu("cuda", arch="sm_35")).json()
    assert result["status"] == "error" and "can't build for sm_35" in result["summary"], result
