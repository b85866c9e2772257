"""CUB and cooperative groups are right, so they must compute the right thing and raise nothing."""

import numpy as np
import pytest

from tests.virtual_gpu.launching import kernel, launch

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).integers(0, 64, (2, 512)).astype(np.int32)
BY_THREAD = X.reshape(2, 128, 4)
VALID = 333


def collective(kind, call):
    return f"{{ using C = cub::{kind}; __shared__ typename C::TempStorage room; {call}; }}"


def first_thread(value):
    return np.pad(value[:, None], [(0, 0), (0, 511)])


def cut(values):
    return np.pad(values[:, :VALID], [(0, 0), (0, 512 - VALID)])


SUM = "int s = C(room).Sum(v[0], 77); for (int &x : v) x = 0; if (!t) v[0] = s"
CUB = [
    *(
        (collective(f"BlockReduce<int, 128, cub::BLOCK_REDUCE_{how}>", SUM), first_thread(BY_THREAD[:, :77, 0].sum(1)))
        for how in ("RAKING", "RAKING_COMMUTATIVE_ONLY", "WARP_REDUCTIONS")
    ),
    *(
        (collective(f"BlockScan<int, 128, cub::BLOCK_SCAN_{how}>", "C(room).InclusiveSum(v, v)"), X.cumsum(1))
        for how in ("RAKING", "RAKING_MEMOIZE", "WARP_SCANS")
    ),
    *(
        (collective(f"BlockLoad<int, 128, 4, cub::BLOCK_LOAD_{how}>", f"C(room).Load(a, v, {VALID}, 0)"), cut(X))
        for how in ("TRANSPOSE", "WARP_TRANSPOSE", "WARP_TRANSPOSE_TIMESLICED")
    ),
    (collective("BlockRadixSort<int, 128, 4>", "C(room).SortDescending(v)"), -np.sort(-X)),
    (collective("BlockMergeSort<int, 128, 4>", "C(room).Sort(v, Less())"), np.sort(X)),
    (
        collective("BlockAdjacentDifference<int, 128>", "C(room).SubtractLeft(v, v, Minus())"),
        np.diff(X, prepend=0),
    ),
    *(
        (
            collective(
                f"BlockHistogram<int, 128, 4, 512, cub::BLOCK_HISTO_{how}>",
                "__shared__ int h[512]; C(room).Histogram(v, h); __syncthreads();"
                "for (int i = 0; i < 4; i++) v[i] = h[4 * t + i]",
            ),
            [np.bincount(row, minlength=512) for row in X],
        )
        for how in ("SORT", "ATOMIC")
    ),
    (
        "{ using C = cub::WarpScan<int, 7>; __shared__ typename C::TempStorage room; int s = 0;"
        "if (t < 7) C(room).InclusiveSum(v[0], s); for (int &x : v) x = 0; v[0] = s; }",
        np.pad(BY_THREAD[:, :7, :1].cumsum(1), [(0, 0), (0, 121), (0, 3)]).reshape(2, 512),
    ),
]
GROUPS = [
    (
        "{ auto tile = cg::tiled_partition<8>(cg::this_thread_block());"
        "for (int &x : v) x = cg::reduce(tile, float(x), cg::plus<float>()); }",
        BY_THREAD.reshape(2, 16, 8, 4).sum(2).repeat(8, 1).reshape(2, 512),
    ),
    (
        "{ auto tile = cg::tiled_partition<64>(cg::this_thread_block());"
        "for (int &x : v) x = cg::inclusive_scan(tile, x); }",
        BY_THREAD.reshape(2, 2, 64, 4).cumsum(2).reshape(2, 512),
    ),
    (
        "for (int &x : v) if (x % 2) x = cg::reduce(cg::coalesced_threads(), float(x), cg::plus<float>());",
        np.where(
            BY_THREAD % 2, (BY_THREAD * (BY_THREAD % 2)).reshape(2, 4, 32, 4).sum(2).repeat(32, 1), BY_THREAD
        ).reshape(2, 512),
    ),
    (
        "{ __shared__ int s[512]; auto block = cg::this_thread_block(); cg::memcpy_async(block, s, a, sizeof(s));"
        "cg::wait(block); for (int i = 0; i < 4; i++) v[i] = s[511 - 4 * t - i]; }",
        X[:, ::-1],
    ),
]
CUB_HEADERS = [
    f"cub/block/block_{each}.cuh"
    for each in ("reduce", "scan", "load", "radix_sort", "merge_sort", "adjacent_difference", "histogram")
]
GROUP_HEADERS = [
    "cooperative_groups.h",
    *(f"cooperative_groups/{each}.h" for each in ("reduce", "scan", "memcpy_async")),
]


@pytest.mark.parametrize(("headers", "cases"), [(CUB_HEADERS, CUB), (GROUP_HEADERS, GROUPS)], ids=["cub", "groups"])
def test_collectives(headers, cases):
    before = "".join(f"#include <{each}>\n" for each in headers)
    before += """namespace cooperative_groups {} namespace cg = cooperative_groups;
    struct Less { __device__ bool operator()(int x, int y) { return x < y; } };
    struct Minus { __device__ int operator()(int x, int y) { return x - y; } };"""
    body = "a += 512 * blockIdx.x, b += 512 * blockIdx.x; int v[4];\n" + "\n".join(
        f"for (int i = 0; i < 4; i++) v[i] = a[4 * t + i]; {code} "
        f"for (int i = 0; i < 4; i++) b[{1024 * row} + 4 * t + i] = v[i]; __syncthreads();"
        for row, (code, _) in enumerate(cases)
    )
    out = np.zeros((len(cases), 2, 512), np.int32)
    launch(kernel(body, "int *a, int *b", before), X.copy(), out, grid=2, block=128)
    for got, (code, expected) in zip(out, cases, strict=True):
        np.testing.assert_array_equal(got, expected, code)
