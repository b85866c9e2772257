"""What can be held true of the GPU's path on a machine that has none."""

import pytest

from app.backends import compute_sanitizer
from app.backends.devices import Device
from app.backends.registry import Offer, with_offers
from app.planning.admission import admit
from app.planning.plan import check_ahead
from app.schemas.request import VerifyRequest
from app.settings import Settings
from ops import SpecError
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


def planned_for(language, arch, driver):
    gpu = Device("cuda:0", "gpu", "a GPU", "cuda", "0", arch, driver)
    settings = with_offers(Settings(), [Offer(devices={language: [gpu]}, sanitizers={language: {}})])
    return check_ahead(admit(VerifyRequest(**relu(language)), settings))


def test_an_old_driver_or_gpu_is_refused_with_its_version():
    assert planned_for("triton", "sm_80", 12040).device.is_gpu and planned_for("cuda", "sm_75", 13000).device.is_gpu
    with pytest.raises(SpecError, match=r"needs a driver for CUDA 13, and that of cuda:0 supports 12\.4"):
        planned_for("cuda", "sm_80", 12040)
    with pytest.raises(SpecError, match="needs sm_75 or newer, and cuda:0 is sm_70"):
        planned_for("cuda", "sm_70", 13000)
