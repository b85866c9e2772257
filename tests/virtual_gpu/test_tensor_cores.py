"""The rarer forms of `mma`, with their fragments laid out by the formulas of the PTX ISA."""

import numpy as np
import pytest

from app.virtual_gpu import Module, linker
from tests.virtual_gpu.launching import kernel, launch

RANDOM = np.random.default_rng(0)
LANE = np.arange(32)[:, None]
GROUP, PLACE = LANE // 4, LANE % 4


def multiplied(instruction, a, b, c, *sparse):
    """Each operand has a row of elements for each lane. The result is laid out as `c` is."""
    arrays = [np.ascontiguousarray(each) for each in (a, b, c, *sparse[:1])]
    lines, vectors = [".reg .b64 %at; .reg .b32 %t, %r<32>; mov.u32 %t, %tid.x;"], []
    for n, each in reversed(list(enumerate(arrays))):
        words = range(each[0].nbytes // 4)
        lines.append(f".reg .b64 %p{n}; ld.param.u64 %at, [p{n}]; mad.wide.u32 %p{n}, %t, {each[0].nbytes}, %at;")
        lines += [f"ld.global.b32 %r{8 * n + word}, [%p{n}+{4 * word}];" for word in words]
        vectors.insert(0, "{" + ", ".join(f"%r{8 * n + word}" for word in words) + "}")
    extra = f", %r24, {sparse[1]}" if sparse else ""
    lines.append(f"{instruction} {vectors[2]}, {', '.join(vectors[:3])}{extra};")
    lines += [f"st.global.b32 [%p2+{4 * word}], %r{16 + word};" for word in range(arrays[2][0].nbytes // 4)]
    parameters = ", ".join(f".param .u64 p{n}" for n in range(len(arrays)))
    launch(Module(f".entry k({parameters}) {{ {' '.join(lines)} ret; }}"), *arrays)
    return arrays[2]


def tiled(matrix, width):
    """Tiles of 8 rows, down and then across. A lane has `width` neighbours from each."""
    rows, columns = matrix.shape
    starts = [(row, column) for column in range(0, columns, 4 * width) for row in range(0, rows, 8)]
    return np.hstack([matrix[row + GROUP, column + width * PLACE + np.arange(width)] for row, column in starts])


@pytest.mark.parametrize("operation", ["and", "xor"])
def test_one_bit(operation):
    a, b, c = RANDOM.integers(0, 2, (16, 256)), RANDOM.integers(0, 2, (8, 256)), RANDOM.integers(0, 9, (16, 8), "i4")
    bits = [np.packbits(tiled(each, 32), axis=1, bitorder="little") for each in (a, b)]
    got = multiplied(f"mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.{operation}.popc", *bits, tiled(c, 2))
    assert (got == tiled(getattr(np, f"bitwise_{operation}")(a[:, None], b).sum(2) + c, 2)).all()


@pytest.mark.parametrize(
    ("kind", "dtype", "k", "selector"),
    [("f16", "f2", 16, 3), ("f16", "f2", 32, 1), ("s8", "i1", 32, 1), ("s8", "i1", 64, 0), ("tf32", "f4", 16, 1)],
)
def test_sparse(kind, dtype, k, selector):
    size, total = np.dtype(dtype).itemsize, "s32" if kind == "s8" else "f32"
    chunk = 2 if kind == "tf32" else 4
    kept, b = RANDOM.integers(-5, 5, (16, k // 2)).astype(dtype), RANDOM.integers(-5, 5, (8, k)).astype(dtype)
    chosen = np.sort(RANDOM.random((16, k // chunk, chunk)).argsort()[..., : chunk // 2])
    a = np.zeros((16, k // chunk, chunk))
    np.put_along_axis(a, chosen, kept.reshape(chosen.shape), axis=-1)
    nibbles = np.array([0b0100, 0b1110])[chosen[..., 0]] if kind == "tf32" else chosen[..., 0] | chosen[..., 1] << 2
    # As CUTLASS reorders them: a piece of row g, the same of row g + 8, and then the next piece of each.
    pieces = (nibbles[:, 0::2] | nibbles[:, 1::2] << 4).astype("u1").reshape(2, 8, -1, 4 if size == 1 else 2)
    used = pieces.transpose(1, 2, 0, 3).reshape(8, -1)
    metadata = np.zeros((8, 16), "u1")
    metadata[:, selector * used.shape[1] :][:, : used.shape[1]] = used
    got = multiplied(
        f"mma.sp::ordered_metadata.sync.aligned.m16n8k{k}.row.col.{total}.{kind}.{kind}.{total}",
        *(tiled(each, 4 // size) for each in (kept, b)),
        np.zeros((32, 4), "i4" if kind == "s8" else "f4"),
        metadata.reshape(32, 4),
        selector,
    )
    assert (got == tiled(a.reshape(16, k) @ b.T, 2)).all()


@pytest.mark.parametrize(("layouts", "total"), [("row.col", "f32"), ("col.row", "f16")])
def test_quad_pairs(layouts, total):
    a, b, c = (RANDOM.integers(-5, 5, (4, *shape)) for shape in ((8, 4), (4, 8), (8, 8)))
    pair, high, i = LANE % 16 // 4, 4 * (LANE >= 16), np.arange(8)
    if layouts == "row.col":
        fragments = a[pair, PLACE + high, i[:4]], b[pair, i[:4], PLACE + high]
        places = pair, (LANE & 1) + (i & 2) + high, (i & 4) + (LANE & 2) + (i & 1)
    else:
        fragments = a[pair, i[:4] + high, PLACE], b[pair, PLACE, i[:4] + high]
        places = pair, PLACE + high, i
    operands = *(each.astype("f2") for each in fragments), c[places].astype("f4" if total == "f32" else "f2")
    got = multiplied(f"mma.sync.aligned.m8n8k4.{layouts}.{total}.f16.f16.{total}", *operands)
    assert (got == (a @ b + c)[places]).all()


@pytest.mark.parametrize(("element", "bits", "product"), [("u4", 4, "mma_sync"), ("b1", 1, "bmma_sync")])
def test_wmma_of_less_than_a_byte(element, bits, product):
    k = 128 // bits
    a, b = RANDOM.integers(0, 1 << bits, (2, 8, k))
    packed = [(each.reshape(8, 16, -1) << np.arange(0, 8, bits)).sum(2).astype("u1") for each in (a, b)]
    body = f"""
    fragment<matrix_a, 8, 8, {k}, experimental::precision::{element}, row_major> x; load_matrix_sync(x, a, {k});
    fragment<matrix_b, 8, 8, {k}, experimental::precision::{element}, col_major> y; load_matrix_sync(y, b, {k});
    fragment<accumulator, 8, 8, {k}, int> z; fill_fragment(z, 0);
    {product}(z, x, y, z); store_matrix_sync(c, z, 8, mem_row_major);
    """
    c = np.zeros((8, 8), np.int32)
    launch(kernel(body, "void *a, void *b, int *c", "#include <mma.h>\nusing namespace nvcuda::wmma;"), *packed, c)
    assert (c == ((a[:, None] ^ b).sum(2) if bits == 1 else a @ b.T)).all()


def test_merging_products_changes_no_value(monkeypatch):
    """With so few registers, instructions depend on each other in every way."""

    def registers(count):
        first = 4 * RANDOM.integers(6)
        return "{" + ", ".join(f"%r{first + each}" for each in range(count)) + "}"

    lines, left = [], registers(2)
    for _ in range(400):
        left = left if RANDOM.random() < 0.8 else registers(2)
        product = "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32"
        lines.append(f"{product} {registers(4)}, {left}, {registers(1)}, {registers(4)};")
        if RANDOM.random() < 0.3:
            lines.append("mov.b32 %r{}, %r{};".format(*RANDOM.integers(24, size=2)))
    for label, start in enumerate(range(5, 400, 20)):
        lines[start], lines[start + 5] = f"bra to{label}; {lines[start]}", f"to{label}: {lines[start + 5]}"
    ptx = f""".entry k(.param .u64 p) {{ .reg .b64 %at; .reg .b32 %t, %r<24>;
        mov.u32 %t, %tid.x; ld.param.u64 %at, [p]; mad.wide.u32 %at, %t, 96, %at;
        {" ".join(f"ld.global.b32 %r{each}, [%at+{4 * each}];" for each in range(24))} {" ".join(lines)}
        {" ".join(f"st.global.b32 [%at+{4 * each}], %r{each};" for each in range(24))} ret; }}"""
    merged = RANDOM.integers(1 << 31, size=(64, 24), dtype=np.int32)
    apart, module = merged.copy(), Module(ptx)
    launch(module, merged, block=64)
    assert any("m16n24k16" in each.modifiers for each in module._linked["k", 0][0].instructions)
    monkeypatch.setattr(linker, "with_merged_products", lambda code: code)
    launch(Module(ptx), apart, block=64)
    assert (merged == apart).all() and len(np.unique(merged)) > 64


def test_a_tile_may_be_overwritten_once_its_fragment_is_loaded():
    body = """
    __shared__ __align__(32) float tile[256];
    for (int i = t; i < 256; i += 32) tile[i] = a[i];
    fragment<accumulator, 16, 16, 16, float> sums; load_matrix_sync(sums, tile, 16, mem_row_major);
    tile[t] = 0;
    store_matrix_sync(a, sums, 16, mem_col_major);
    __syncwarp(); a[t] += tile[31 - t];
    """
    a = np.arange(256, dtype=np.float32).reshape(16, 16)
    launch(kernel(body, "float *a", "#include <mma.h>\nusing namespace nvcuda::wmma;"), a)
    assert (a.T.ravel() == np.arange(256)).all()
