import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ops import blocks
from ops.layout import Free
from ops.own import aten
from tests.aten.cases import case_of
from tests.aten.programs import PROGRAMS, as_function


def blocks_give_the_whole(function, case):
    inputs = {name: np.random.default_rng(0).normal(size=case.shapes[name]) for name in case.inputs}
    whole, pieces = aten.evaluate(function, inputs, case.dtypes), blocks.split(case.layout, 1)
    for block in pieces[:: max(len(pieces) // 3, 1)]:
        for name, piece in aten.evaluate(function, blocks.cut_to(inputs, block), case.dtypes).items():
            np.testing.assert_allclose(piece, blocks.part(whole[name], block[name]), atol=1e-12, strict=True)


def written(x, w):
    out = torch.empty_like(x)
    out[..., :3], out[..., 3:] = x[..., 3:], x[..., :3] * w[0, 0]
    return out


# For each axis of x [4, 6, 6] and w [6, 6]: whether it is free.
@pytest.mark.parametrize(
    ("formula", "free"),
    [
        ("x * w", "FFF FF"),
        ("x.softmax(-1) + w", "FF- F-"),
        ("F.linear(x, w).relu()", "FF- F-"),
        ("F.linear(F.linear(x, w), w)", "FF- --"),
        ("F.layer_norm(x, (6,), w[0])", "FF- --"),
        ("F.max_pool2d(F.conv2d(x[:, None], w[None, None, :3, :3]), 2).flatten(1)", "F-- --"),
        ("(x @ w).view(len(x), 6, 2, 3).transpose(1, 2).sum(-1)", "F-- --"),
        ("torch.cat([x, x * w], -1)", "FF- F-"),
        ("written(x, w)", "FF- --"),
        ("x / x.shape[0] + w", "-FF FF"),
        ("x * torch.tensor(float(x.shape[0])) + w", "-FF FF"),
        ("x / torch.ones(len(x)).sum() + w", "-FF FF"),
        ("x * w[0, 0].expand(len(x)).sum()", "-FF --"),
        ("(x if x.shape[0] > 3 else -x) + w", "-FF FF"),
        ("x.view(4, -1, 6) * w[0]", "-F- --"),
        ("x * torch.arange(x.shape[1])[:, None] + w", "F-F -F"),
        ("x + x.mT + w", "F-- --"),
        ("x - x[0] + w", "-FF FF"),
        ("x.flatten(0, 1) * w[0]", "--F -F"),
        ("x.flatten()[3:39].view(6, 6) * w", "--- --"),
        ("(x + w).squeeze().softmax(1)", "--- --"),
        ("(x + w).tril()", "--- --"),
        ("F.batch_norm(x, None, None, w[0], training=True)", "-F- -F"),
        ("F.batch_norm(x, w[0], w[1].exp())", "FFF -F"),
        ("F.instance_norm(x) + w", "FF- F-"),
        ("F.instance_norm(x, weight=w[0])", "--- --"),
        ("x * x.max().item() + w", "--- --"),
    ],
)
def test_the_free_axes_are_found(formula, free):
    def function(tensors):
        return {"out": eval(formula, {"torch": torch, "F": F, "written": written, **tensors})}

    case = case_of(function, {"x": (4, 6, 6), "w": (6, 6)})

    assert " ".join("".join("-F"[isinstance(dim, Free)] for dim in case.layout[name]) for name in "xw") == free
    blocks_give_the_whole(function, case)


@pytest.mark.parametrize(
    ("options", "mask", "free"),
    [
        ("", (6, 9), "FFF-"),
        ("is_causal=True", (6, 9), "FF--"),
        ("attn_mask=mask", (6, 9), "FFF-"),
        ("attn_mask=mask", (4, 1, 1, 9), "FFF-"),
        ("attn_mask=mask > 0", (4, 3, 6, 9), "FFF-"),
        ("attn_mask=torch.ones(6, 9).tril()", (6, 9), "FF--"),
    ],
)
def test_attention_is_cut_by_head_and_by_query(options, mask, free):
    def function(tensors):
        return {"out": eval(f"F.scaled_dot_product_attention(q, k, k, {options})", {"torch": torch, "F": F, **tensors})}

    case = case_of(function, {"q": (4, 3, 6, 8), "k": (4, 3, 9, 8), "mask": mask})

    assert "".join("-F"[isinstance(dim, Free)] for dim in case.layout["q"]) == free
    blocks_give_the_whole(function, case)


@pytest.mark.parametrize("causal", [False, True])
def test_long_attention_in_blocks_and_pieces_gives_pytorchs_values(causal):
    def function(tensors):
        q, k, mask = tensors.values()
        return {"out": F.scaled_dot_product_attention(q, k, k, None if causal else mask > 0, is_causal=causal)}

    shapes = {"q": (1, 2, 521, 4), "k": (1, 2, 509, 4), "mask": (521, 509)}
    inputs = {name: np.random.default_rng(0).normal(size=shape) for name, shape in shapes.items()}
    inputs["mask"][300] = -1
    case = case_of(function, shapes)

    assert len(case.blocks) >= 2
    wanted = function({name: torch.tensor(each) for name, each in inputs.items()})["out"]
    np.testing.assert_allclose(aten.evaluate(function, inputs, case.dtypes)["out"], wanted, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("backward", [False, True])
def test_every_programs_blocks_give_the_whole(backward):
    for program, *shapes in PROGRAMS.values():
        function = as_function(program, backward)
        blocks_give_the_whole(function, case_of(function, {f"x{at}": each for at, each in enumerate(shapes)}))
