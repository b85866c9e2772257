"""What is found out about a reference that has no declaration, and the files that tensors come in."""

import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save

from app.planning.tensor_files import TensorFile, read_tensors
from ops import SpecError, blocks, dtypes
from ops.bounds import namespace
from ops.declare import Input
from ops.layout import Along, Free
from ops.own.case import OwnCase
from ops.own.function import Function

FLOAT32 = np.dtype(np.float32)


# For each axis of x [4, 6, 6] and w [6, 6]: Free, Along, or neither.
@pytest.mark.parametrize(
    ("formula", "kinds"),
    [
        ("x * w", "FFF FF"),
        ("np.where(x > 0, np.asarray(x, np.float32), w).astype(x.dtype)", "FFF FF"),
        ("x / x.sum(-1, keepdims=True) + w", "FFA F-"),
        ("x.max(1) * w[0]", "FAF -F"),
        ("x @ w", "FFA AF"),
        ("np.einsum('bik,jk->bji', x, w)", "FFA FA"),
        ("np.cumsum(x, 1) + w.T", "FAF F-"),
        ("x[..., ::2] * x[..., 1::2] + w[:, :3]", "FFA F-"),
        ("x / x.shape[0] + w", "-FF FF"),
        ("x * np.arange(x.shape[1])[:, None] + w", "F-F -F"),
        ("x * np.array([1, 2, 3, 4, 5, 6]) + w", "FF- F-"),
        ("x + x.swapaxes(1, 2) + w", "F-- --"),
        ("{'a': x + w, 'b': x.sum(0)}", "AFF FF"),
        ("x - x[0] + w", "AFF FF"),
        ("x / x.size + w", "--- --"),
        ("x / len(x) + w", "--- --"),
        ("np.stack([each.min(-1) for each in x]) + w[0]", "--A --"),
        ("x / np.maximum(np.abs(x).max(), 1e6) + w", "AAA --"),
    ],
)
def test_the_layout_is_found_and_its_blocks_give_the_whole(formula, kinds):
    scope = {"__builtins__": namespace.builtins()}
    exec(f"import numpy as np\ndef reference(x, w): return {formula}", scope)
    shapes, declared = {"x": (4, 6, 6), "w": (6, 6)}, (Input("x"), Input("w"))
    function = Function(scope["reference"], declared, FLOAT32, dict.fromkeys(shapes, FLOAT32), {})
    survey = function.survey(shapes, 10_000, thorough=True, bounded=True)
    layout = OwnCase.declared("reference", declared, shapes, FLOAT32, {}, {}).with_outputs(survey).layout
    letters = {Free: "F", Along: "A", int: "-"}
    assert " ".join("".join(letters[type(dim)] for dim in layout[name]) for name in shapes) == kinds

    inputs = {name: np.random.default_rng(0).normal(size=shape) for name, shape in shapes.items()}
    whole = function(inputs)
    for block in blocks.split(layout, 8):
        for name, piece in function({name: each[block[name]] for name, each in inputs.items()}).items():
            np.testing.assert_allclose(piece, whole[name][block[name]], atol=1e-12)


@given(st.sampled_from([np.save, np.savez, np.savez_compressed, None]), st.integers(0, 400), st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused(write, at, damage):
    x, file = np.ones((2, 3), np.float32), io.BytesIO()
    write(file, x) if write else file.write(save({"x": x}))
    content = bytearray(file.getvalue())
    at %= len(content)
    content[at : at + len(damage)] = damage
    with contextlib.suppress(SpecError):
        assert sum(each.nbytes for each in read_tensors(TensorFile("x", io.BytesIO(content)), "x", 999).values()) <= 999


def test_safetensors_of_every_dtype_and_rank_are_read_as_the_library_wrote_them():
    tensors = {name: np.arange(6).reshape(2, 3).astype(name) for name in dtypes.EVERY}
    tensors |= {"empty": np.zeros((0, 3), np.int8), "scalar": np.array(1.5)}
    read = read_tensors(TensorFile("x", io.BytesIO(save(tensors, {"format": "pt"}))), "inputs", 9999)
    assert list(read) == sorted(tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(read[name], tensor, strict=True)


def test_a_zip_bomb_is_refused_by_its_unpacked_size():
    np.savez_compressed(file := io.BytesIO(), x=np.zeros(1 << 20))
    assert file.tell() < 1 << 16
    with pytest.raises(SpecError, match="unpacks to 8,388"):
        read_tensors(TensorFile("x.npz", io.BytesIO(file.getvalue())), "inputs", 1 << 20)
