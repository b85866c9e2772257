"""Stand-ins for the headers of NVIDIA's libraries, such as cuBLAS, where those can't be used.

The names in such a library follow a pattern. So its stand-in declares the ones that the sources mention, which lets
them compile, and defines none of the functions.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from app.backends.c.text import without_comments


class Library(NamedTuple):
    title: str
    prefix: str
    headers: tuple[str, ...]
    files: tuple[str, ...]
    """Its shared libraries, as -l names them."""

    def is_in(self, include: Path) -> bool:
        return (include / self.headers[0]).is_file()

    def is_named_in(self, text: str) -> bool:
        return bool(re.search(rf"\b(?:{self.prefix}(?:[A-Z]\w*|_\w+\()|{self.prefix.upper()}[A-Z]*_\w+)", text))


LIBRARIES = (
    Library("cuBLAS", "cublas", ("cublas_v2.h", "cublas.h", "cublas_api.h", "cublasLt.h"), ("cublas", "cublasLt")),
    Library("cuDNN", "cudnn", ("cudnn.h",), ("cudnn",)),
    Library("cuFFT", "cufft", ("cufft.h", "cufftXt.h"), ("cufft",)),
    Library("cuRAND", "curand", ("curand.h", "curand_kernel.h"), ("curand",)),
    Library("cuSOLVER", "cusolver", ("cusolverDn.h", "cusolver_common.h"), ("cusolver",)),
    Library("cuSPARSE", "cusparse", ("cusparse.h", "cusparse_v2.h"), ("cusparse",)),
    Library("NCCL", "nccl", ("nccl.h",), ("nccl",)),
)
OTHER_HEADERS = {
    "cuda_profiler_api.h": 'extern "C" cudaError_t cudaProfilerStart(), cudaProfilerStop();\n',
    "kverify.h": "\n",
}

_COMMON = """#pragma once
#pragma GCC system_header
#include <cuda_runtime.h>
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>
#ifndef KVERIFY_ABSENT
#define KVERIFY_ABSENT
template <class Name> struct kverify_absent {
  long value, algo, workspaceSize, memory;
  kverify_absent() = default;
  template <class Any> constexpr kverify_absent(Any) : value(), algo(), workspaceSize(), memory() {}
  constexpr operator long() const { return value; }
};
#endif
"""


def stand_in(library: Library, sources: str) -> str:
    return _COMMON + "".join(_declarations(library.prefix, without_comments(sources)))


def _declarations(prefix: str, text: str) -> Iterator[str]:
    own = set(re.findall(r"#\s*define\s+(\w+)", text)) | set(re.findall(r"\b(\w+)\s*=(?!=)", text))

    def mentioned(pattern: str) -> list[str]:
        return sorted(set(re.findall(pattern, text)) - own)

    for name in mentioned(
        rf"\b{prefix}[A-Z]\w*_t\b|\b{prefix}(?:Handle|Result|Complex|Real|State|UniqueId)(?=\s+\*?\w)"
    ):
        yield f"typedef kverify_absent<struct kverify_{name}> {name};\n"
    for value, name in enumerate(mentioned(rf"\b{prefix.upper()}(?:LT)?_\w+\b(?!\s*\()|\b{prefix}Success\b"), start=1):
        yield f"constexpr long {name} = {0 if name.lower().endswith('success') else value};\n"
    for name in mentioned(rf"\b{prefix}[A-Z]\w*(?<!_t)(?=\s*\()"):
        yield f'extern "C" {"const char *" if re.search("Get.*(String|Name)$", name) else "long "}{name}(...);\n'
