"""PyTorch and its libraries pick their code for the processor, and each choice rounds differently. This fixes one."""

import os
from pathlib import Path

HAS_AVX2 = {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split())


def pin_before_import():
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2" if HAS_AVX2 else "default"
    os.environ["MKL_CBWR"] = "COMPATIBLE"


def pin(torch):
    """oneDNN and NNPACK serve a dtype on some processors only. PyTorch's own kernels serve it on all."""
    torch.backends.mkldnn.enabled = False
    torch.backends.nnpack.set_flags(False)
