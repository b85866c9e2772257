"""Single instructions, against exact arithmetic and the PTX manual's definitions."""

import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tests.virtual_gpu.launching import executed

NAN, INF = float("nan"), float("inf")


def correctly_rounded(exact, dtype, mode):
    near = dtype(float(exact))
    around = [np.nextafter(near, dtype(-INF)), near, np.nextafter(near, dtype(INF))]
    below = max(each for each in around if Fraction(float(each)) <= exact)
    above = min(each for each in around if Fraction(float(each)) >= exact)
    nearest = min(below, above, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(f"u{x.itemsize}") & 1))
    return {"rm": below, "rp": above, "rz": below if exact > 0 else above, "rn": nearest}[mode]


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "formula"),
    [("add", operator.add), ("mul", operator.mul), ("div", operator.truediv), ("fma", lambda a, b, c: a * b + c)],
)
def test_every_rounding_is_exact(name, formula, dtype, mode):
    random = np.random.default_rng(0)
    operands = (random.normal(size=(2 + (name == "fma"), 96)) * 2.0 ** random.integers(-40, 40, (1, 96))).astype(dtype)
    operands[-1, :24] *= dtype(2.0**-60)
    if name == "fma":
        operands[2, 72:] = -operands[0, 72:] * operands[1, 72:]
        operands[2, 72:] += operands[2, 72:] * dtype(2.0**-20)
    expected = [correctly_rounded(formula(*(Fraction(float(x)) for x in row)), dtype, mode) for row in operands.T]
    assert executed(f"{name}.{mode}.f{8 * operands.itemsize}", dtype, *operands).tolist() == expected


@pytest.mark.parametrize(
    ("instruction", "result", "source", "operands", "expected"),
    [
        ("div.s32", "i4", "i4", [[-7, 7, -7, 5], [2, -2, -2, 0]], [-3, -3, 3, -1]),
        ("rem.s32", "i4", "i4", [[-7, 7], [2, -2]], [-1, 1]),
        ("mul.hi.s64", "i8", "i8", [[-(2**62), 2**62 + 5], [12, -(2**61)]], [-3, -(2**59) - 1]),
        ("mul.hi.u64", "u8", "u8", [[2**64 - 1], [2**64 - 1]], [2**64 - 2]),
        ("mul.wide.s32", "i8", "i4", [[-(2**31)], [2**31 - 1]], [-(2**31) * (2**31 - 1)]),
        ("add.sat.s32", "i4", "i4", [[2**31 - 1], [5]], [2**31 - 1]),
        ("shr.s32", "i4", "i4", [[-8, -8], [1, 40]], [-4, -1]),
        ("shl.b32", "u4", "u4", [[1, 1], [31, 32]], [2**31, 0]),
        ("shf.l.wrap.b32", "u4", "u4", [[2**31, 7], [1, 9], [33, 0]], [3, 9]),
        ("shf.r.clamp.b32", "u4", "u4", [[2, 7], [1, 9], [1, 50]], [2**31 + 1, 9]),
        ("bfe.s32", "i4", "i4", [[0xF0, 0x70, -1, -1], [4, 4, 28, 3], [4, 4, 8, 0]], [-1, 7, -1, 0]),
        ("bfi.b32", "u4", "u4", [[0xAB], [0xFFFF], [4], [4]], [0xFFBF]),
        ("prmt.b32", "u4", "u4", [[0x33221180] * 2, [0x77665544] * 2, [0x7531, 0x0008]], [0x77553311, 0x808080FF]),
        ("vabsdiff4.u32.u32.u32", "u4", "u4", [[0x01FF0510], [0x02000120], [0]], [0x01FF0410]),
        ("vabsdiff2.u32.u32.u32.add", "u4", "u4", [[0x00010005], [0x00030001], [10]], [16]),
        ("vsub4.s32.s32.s32.sat", "u4", "u4", [[0x807F0105], [0x01FF0201], [0]], [0x807FFF04]),
        ("brev.b32", "u4", "u4", [[6]], [0x60000000]),
        ("clz.b64", "u4", "u8", [[0, 1, 2**63]], [64, 63, 0]),
        ("bfind.s32", "i4", "i4", [[0, -1, 5, -5]], [-1, -1, 2, 2]),
        ("fns.b32", "i4", "u4", [[0b10110] * 2, [0, 0], [2, 4]], [2, -1]),
        ("cvt.rzi.s32.f32", "i4", "f4", [[-2.7, 3e9, -INF, NAN]], [-2, 2**31 - 1, -(2**31), 0]),
        ("cvt.rni.u32.f32", "u4", "f4", [[2.5, 3.5, -4, 5e9]], [2, 4, 0, 2**32 - 1]),
        ("cvt.rzi.s8.f32", "i2", "f4", [[-3, 300]], [-3, 127]),
        ("cvt.s32.s8", "i4", "u2", [[0x1FF]], [-1]),
        ("cvt.rz.f32.s32", "f4", "i4", [[2**24 + 3]], [2**24 + 2]),
        ("cvt.rz.f16.f32", "f2", "f4", [[1e9, -1.0009, INF]], [65504, -1, INF]),
        ("cvt.rp.f16.f32", "f2", "f4", [[1e-30, -1e9]], [2**-24, -65504]),
        ("cvt.rn.bf16.f64", ml_dtypes.bfloat16, "f8", [[1 + 2**-8 + 2**-40]], [1 + 2**-7]),
        ("cvt.rna.tf32.f32", "f4", "f4", [[1 + 2**-11]], [1 + 2**-10]),
        ("cvt.rn.f16x2.f32", "u4", "f4", [[1], [-2]], [0x3C00C000]),
        ("cvt.rn.satfinite.e4m3x2.f32", "u2", "f4", [[1e6], [-1]], [0x7EB8]),
        ("cvt.sat.f32.f32", "f4", "f4", [[NAN, 2, -1]], [0, 1, 0]),
        ("max.f32", "f4", "f4", [[NAN, 1], [2, NAN]], [2, 1]),
        ("max.NaN.f32", "f4", "f4", [[NAN], [2]], [NAN]),
        ("min.f32", "u4", "f4", [[0.0, -0.0], [-0.0, 0.0]], [2**31] * 2),
        ("add.ftz.f32", "f4", "f4", [[1e-39], [1e-39]], [0]),
        ("fma.rn.f16x2", "u4", "u4", [[0x40003C00], [0x40004200], [0x3C003C00]], [0x45004400]),
        ("fma.rn.relu.bf16", ml_dtypes.bfloat16, ml_dtypes.bfloat16, [[2, 2], [3, -3], [1, 1]], [7, 0]),
        ("set.ltu.u32.f32", "u4", "f4", [[NAN, 2], [1, 1]], [2**32 - 1, 0]),
    ],
)
def test_known_results(instruction, result, source, operands, expected):
    got = executed(instruction, result, *np.array(operands, source))
    np.testing.assert_array_equal(got, np.array(expected, result))


@pytest.mark.parametrize(
    ("name", "exact", "bound"),
    [
        ("tanh", np.tanh, lambda x, y: 2**-16.5 * abs(y)),
        ("lg2", np.log2, lambda x, y: 2**-22.1 * np.maximum(1, abs(y))),
        ("sin", np.sin, lambda x, y: 2**-21.5 * np.maximum(1, x)),
        ("cos", np.cos, lambda x, y: 2**-21.5 * np.maximum(1, x)),
    ],
)
def test_approximations_err_but_no_more_than_the_hardware(name, exact, bound):
    x = np.geomspace(1e-3, 100, 1024).astype(np.float32)
    got, true = executed(f"{name}.approx.f32", np.float32, x), exact(x.astype(np.float64))
    assert (abs(got - true) <= bound(x, true)).all() and (got != true.astype(np.float32)).any()
