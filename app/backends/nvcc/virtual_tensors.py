"""Rewrites an extension's text for the virtual GPU, where a tensor is really on the processor. No line moves."""

import re

_OWN_TO = re.compile(r"\w[ \t&*]+to\s*\([^()]*\)\s*(?:const\s*)?\{|\bnn::(?!functional)")
"""Then `.to()` may be another class's."""
_MOVE = "._lazy_clone()"
"""The kernel's process takes this for a move to the GPU."""
_CUDA_IS_CPU = {
    r"\.(?:cpu\(\)|to\((?:torch|at|c10)::kCPU\))": ".clone()",
    r"\.cuda\(\)": _MOVE,
    r"\.pin_memory\(\)|\.pinned_memory\(true\)": "",
    r"\bkCUDA\b": "kCPU",
    r"\b(DeviceType|DispatchKey|Backend)::CUDA\b": r"\1::CPU",
    r"(\bTORCH_LIBRARY_IMPL\s*\(\s*\w+\s*,\s*(?:Autograd)?)CUDA\b": r"\1CPU",
    r"(\.|->)(?:type\(\)\.)?is_cuda\(\)": r"\1is_cpu()",
    r'(\b(?:[dD]evice(?:\s+\w+)?|to)\s*[({]\s*)"cuda(?::0)?"': r'\1"cpu"',
    r"\.get_device\(\)|(?<=\.device\(\))\.index\(\)": ".is_meta()",  # false, and so device 0
    r"\btorch::cuda::is_available\(\)": "true",
    r"\btorch::cuda::synchronize\(\)": "cudaDeviceSynchronize()",
}


def for_virtual_gpu(text: str) -> str:
    for pattern, replacement in _CUDA_IS_CPU.items():
        text = re.sub(pattern, replacement, text)
    return text if _OWN_TO.search(text) else re.sub(r"\.(?=(?:to|type_as)\()", f"{_MOVE}.", text)
