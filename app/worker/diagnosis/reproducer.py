"""The download that a failure offers: a zip of the request, the source and the failing trial's tensors."""

import io
import json
import zipfile
from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from app.planning.plan import Plan
from app.schemas.request import Request
from app.worker.diagnosis.containment import optional
from app.worker.launch.setup import Setup
from ops import Case, blocks
from ops.blocks import Block, cut_to
from ops.dtypes import Array
from ops.judging.criterion import Criterion, TrialInputs

MAX_TENSOR_BYTES = 16 << 20


def archive(plan: Plan, contents: Mapping[str, bytes]) -> bytes:
    request = plan.request.model_copy(
        update={"seed": plan.seed} | dict.fromkeys(plan.added & {*Request.model_fields}, False)
    )
    tree = plan.program.project.tree(plan.kernel.source) if plan.kernel.files else {}
    libraries = [each for each in plan.program.libraries if each.stat().st_size <= MAX_TENSOR_BYTES]
    files = {
        "request.json": request.model_dump_json(indent=2, exclude_defaults=True).encode(),
        f"kernel.{plan.backend.suffix}": plan.kernel.source.encode(),
        **{name: text.encode() for name, text in tree.items()},
        **{f"{each.name}.so": each.read_bytes() for each in libraries},
        **({"reference.py": request.reference.source.encode()} if request.reference else {}),
        **contents,
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()


def tensor_files(
    setup: Setup,
    criterion: Criterion,
    inputs: TrialInputs,
    outputs: Mapping[str, Array] | None = None,
    worst: tuple[str, tuple[int, ...]] | None = None,
) -> dict[str, bytes]:
    """The whole tensors if they fit the limit, else the largest independent block around the worst element."""
    with optional("the reproducer's tensors"):
        return _tensor_files(setup, criterion, inputs, outputs, worst)
    return {}


def _tensor_files(
    setup: Setup,
    criterion: Criterion,
    inputs: TrialInputs,
    outputs: Mapping[str, Array] | None,
    worst: tuple[str, tuple[int, ...]] | None,
) -> dict[str, bytes]:
    case = setup.case
    block = _fitting_block(case, *(worst or (case.outputs[0], (0,) * len(case.shapes[case.outputs[0]]))))
    about: dict[str, object] = {
        "trial": setup.name,
        "shapes": case.shapes,
        "regions": {name: [[cut.start, cut.stop] for cut in region] for name, region in (block or {}).items()},
    }
    files = {"trial.json": json.dumps(about, indent=2).encode()}
    if block is None:
        return files
    expected = criterion.expect(case, inputs, block)
    groups = {
        "inputs": cut_to(inputs.tensors, block),
        "expected": {name: each.value for name, each in expected.items()},
        "bounds": {name: each.bound for name, each in expected.items()},
        "actual": cut_to(outputs or {}, block),
    }
    for group, tensors in groups.items():
        if tensors:
            packable = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
            files[f"{group}.safetensors"] = safetensors.numpy.save(packable)
    return files


def _fitting_block(case: Case, output: str, index: tuple[int, ...]) -> Block | None:
    elements = min(max(map(case.size, case.shapes)), MAX_TENSOR_BYTES)
    while elements:
        block = blocks.around(case.layout, elements, output, index)
        # An output comes with its expected values and its bounds, 8 bytes each.
        sizes = (
            blocks.size(region) * (case.dtypes[name].itemsize + 16 * (name in case.outputs))
            for name, region in block.items()
        )
        if sum(sizes) <= MAX_TENSOR_BYTES:
            return block
        elements //= 2
    return None
