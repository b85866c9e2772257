"""What can be held true of the GPU's path on a machine that has none."""

import pytest

from app.backends import compute_sanitizer
from tests.gpu.cases import KERNELS, request

_START = "========= COMPUTE-SANITIZER\n"


@pytest.mark.parametrize(("name", "dtype"), {name: dtype for name, dtype, _ in KERNELS}.items())
def test_the_hardware_tests_kernels_build(server, name, dtype):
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
