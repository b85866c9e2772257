"""The other shapes and layouts that a kernel claims to handle."""

import itertools
import math
import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from app.planning.plan import Plan
from app.planning.signature import Strides, contiguous
from ops import Case, SpecError
from ops.layout import Shape

Sizes = tuple[int, ...]
"""One value for each of a case's size variables."""

_TILES = (4, 8, 16, 32, 64, 128, 256, 1024)
_EDGES = sorted({1, 2, 13, 97, *(tile + step for tile in _TILES for step in (-1, 0, 1))})
_UNIFORM_EDGES = (1, 2, 5, 17, 33, 65)
_LARGE_ELEMENTS = (20_000, 255_000)  # where work is split: the default `block_dim` is 4, and then at its most
_SMALL = (3, 2, 5, 1, 4, 7, 8)
_EDGE_ELEMENTS = 1 << 18
_PITCH_PADDING = 16  # elements: a whole vector, so that rows which were aligned stay aligned
_WRAPPING_OFFSETS = (1 << 32, 1 << 31)  # in elements: an unsigned 32-bit offset wraps at one, and a signed one at both
_MOST_MAPPINGS = 1 << 14  # each takes two of the 65,530 that Linux allows a process
USUAL_ALIGNMENT = 64


@dataclass(frozen=True)
class Arrangement:
    """How tensors lie in memory, where that is not contiguous and aligned as an allocator would."""

    name: str = ""
    strides: Strides = field(default_factory=dict)
    shifts: dict[str, int] = field(default_factory=dict)
    """Bytes past an aligned address."""
    sparse: bool = False
    """The outermost strides are so large that only the pages which hold elements are mapped."""


def sizes_of(case: Case) -> Sizes:
    return tuple(case.shapes[name][axis] for name, axis in case.size_variables)


def claimed_at(plan: Plan, sizes: Sequence[int]) -> Case | None:
    """The case at other sizes, unless the op or the kernel rules them out."""
    shapes = {name: list(plan.case.shapes[name]) for name in plan.case.op.sized_inputs}
    for (name, axis), size in zip(plan.case.size_variables, sizes, strict=True):
        shapes[name][axis] = size
    if 0 in sizes and not plan.kernel.supports.empty and 0 not in sizes_of(plan.case):
        return None
    try:
        case = plan.case.resized({name: tuple(shape) for name, shape in shapes.items()})
        plan.check_claimed(case)
    except SpecError:
        return None
    return case


def edge_cases(plan: Plan) -> list[Case]:
    """Each size at its edge values while the others are small, then all sizes at once. The smallest come first."""
    base = _small_sizes(plan)
    edges = [0, *_EDGES] if plan.kernel.supports.empty else _EDGES
    choices = itertools.chain(
        ([_with(base, axis, size) for size in _nearest(plan, edge)] for axis in range(len(base)) for edge in edges),
        ([_moved_towards(plan, base, _nearest(plan, edge))] for edge in _UNIFORM_EDGES),
        (_grown(plan, base, elements) for elements in _LARGE_ELEMENTS),
    )
    found: dict[Sizes, Case] = {}
    most = max(_EDGE_ELEMENTS, 4 * largest_size(claimed_at(plan, base) or plan.case))
    for candidates in choices:
        case = next(filter(None, (claimed_at(plan, sizes) for sizes in candidates)), None)
        if (
            case
            and largest_size(case) <= most
            and (case.nbytes <= plan.case.nbytes or largest_size(case) <= 16 * _EDGE_ELEMENTS)
        ):
            found[sizes_of(case)] = case
    found.pop(sizes_of(plan.case), None)
    return sorted(found.values(), key=largest_size)


def smaller_cases(plan: Plan, case: Case, axis: int) -> Iterator[Case]:
    """The case with one size reduced, smallest first: every size up to 64, then edge values and halvings."""
    sizes = sizes_of(case)
    halvings = (sizes[axis] >> shift for shift in range(1, sizes[axis].bit_length()))
    powers = (2**power + step for power in range(6, sizes[axis].bit_length()) for step in (-1, 0, 1))
    candidates = {size for each in (*range(1, 65), *halvings, *powers) for size in _nearest(plan, each)}
    for size in sorted(each for each in candidates if each < sizes[axis]):
        if smaller := claimed_at(plan, _with(sizes, axis, size)):
            yield smaller


def largest_size(case: Case) -> int:
    return max(map(case.size, case.shapes))


def _with(sizes: Sizes, axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def _nearest(plan: Plan, size: int) -> list[int]:
    """A size, then the next multiples of what the kernel may need."""
    factors = sorted(plan.kernel.supports.multiple_of.values())
    return [size, *(-(-size // factor) * factor for factor in (*factors, math.lcm(*factors)))]


def _moved_towards(plan: Plan, sizes: Sizes, wanted: Sequence[int]) -> Sizes:
    """Each size becomes the first of the wanted ones that is allowed, or stays."""
    for axis in range(len(sizes)):
        sizes = next((each for size in wanted if claimed_at(plan, each := _with(sizes, axis, size))), sizes)
    return sizes


def _grown(plan: Plan, sizes: Sizes, elements: int) -> list[Sizes]:
    """Odd sizes with about this many elements in the largest tensor, by growing any one of them."""
    factor = max(elements // max(largest_size(claimed_at(plan, sizes) or plan.case), 1), 1)
    return [_with(sizes, axis, size) for axis, given in enumerate(sizes) for size in _nearest(plan, given * factor | 1)]


def _small_sizes(plan: Plan) -> Sizes:
    sizes = sizes_of(plan.case)
    for axis, given in enumerate(sizes):
        # Unequal, so that two sizes which are mixed up show.
        small = _SMALL[axis % 3 :] + _SMALL[: axis % 3] + tuple(_EDGES)
        wanted = [size for each in small for size in _nearest(plan, each) if size < given or size <= max(_SMALL)]
        sizes = next((each for size in wanted if claimed_at(plan, each := _with(sizes, axis, size))), sizes)
    return sizes


def arrangements(plan: Plan, case: Case) -> list[Arrangement]:
    """Each buffer out of line on its own, then all of them."""
    supports = plan.kernel.supports
    buffers = [name for name in case.shapes if name not in plan.kernel.inplace]
    found = []
    if supports.alignment < USUAL_ALIGNMENT:
        shifts = {name: max(supports.alignment, case.dtypes[name].itemsize) for name in buffers}
        found += [Arrangement(f"{name} aligned to {by} bytes", shifts={name: by}) for name, by in shifts.items()]
        found.append(Arrangement(f"all buffers aligned to {supports.alignment} bytes", shifts=shifts))
    if supports.strides:
        found += _strided(plan, case, buffers)
    if maps_sparsely(plan):
        found += _far_apart(plan, case, buffers)
    return found


def maps_sparsely(plan: Plan) -> bool:
    """A device with memory of its own would need room for the gaps too."""
    return plan.kernel.supports.strides and not (plan.program.device.api or plan.backend.compiles_for_shapes)


def outermost_axis(shape: Shape) -> int:
    """The first that has a second place, so that its stride counts."""
    return next((axis for axis, size in enumerate(shape) if size > 1), len(shape))


def _far_apart(plan: Plan, case: Case, buffers: list[str]) -> Iterator[Arrangement]:
    """As many buffers at once as can be mapped, each with its last row past what a 32-bit offset reaches."""
    passed, mappings = plan.strides_passed(), 0
    strides: dict[str, Shape] = {}
    for buffer in buffers:
        names, shape = _names_of(plan, buffer), case.shapes[buffer]
        axis = outermost_axis(shape)
        if not (any((name, axis) in passed for name in names) and case.size(buffer)):
            continue
        if (rows := shape[axis] * sum(name in buffers for name in names)) > _MOST_MAPPINGS:
            continue
        if mappings + rows > _MOST_MAPPINGS:
            yield _sparse(strides)
            strides, mappings = {}, 0
        for offset in _WRAPPING_OFFSETS:
            # A whole number of pages, with a gap after each row.
            step = (max(offset // (shape[axis] - 1), math.prod(shape[axis + 1 :])) // mmap.PAGESIZE + 2) * mmap.PAGESIZE
            steps = _with(contiguous(shape), axis, step)
            if _is_claimed(plan, case, wanted := strides | dict.fromkeys(names, steps)):
                strides, mappings = wanted, mappings + rows
                break
    if strides:
        yield _sparse(strides)


def _sparse(strides: Strides) -> Arrangement:
    return Arrangement(f"{' and '.join(strides)} strided past 32-bit offsets", strides, sparse=True)


def _names_of(plan: Plan, buffer: str) -> list[str]:
    """Of the tensors that have its strides."""
    buffers = [buffer, *(name for name, leader in plan.shared_strides.items() if leader == buffer)]
    return [*buffers, *(output for output, source in plan.kernel.inplace.items() if source in buffers)]


def _strided(plan: Plan, case: Case, buffers: list[str]) -> Iterator[Arrangement]:
    passed = plan.strides_passed()
    padded: dict[str, Shape] = {}
    for position, buffer in enumerate(buffers):
        names, shape = _names_of(plan, buffer), case.shapes[buffer]
        # A stride that the kernel is not told must stay as it is.
        told = next(axis for axis in itertools.count() if not any((name, axis) in passed for name in names))
        layouts = {}
        if told:
            layouts["padded"] = _padded(shape, told, _PITCH_PADDING * (position + 1))
            padded |= dict.fromkeys(names, layouts["padded"])
        if told == len(shape) > 1:
            layouts["transposed"] = contiguous(shape[::-1])[::-1]
            layouts["in padded rows"] = _padded(shape, told - 1, _PITCH_PADDING)
        for how, steps in layouts.items():
            yield from _if_claimed(plan, case, f"{buffer} {how}", dict.fromkeys(names, steps))
    if len(padded) > 1:
        yield from _if_claimed(plan, case, "all buffers padded", padded)


def _padded(shape: Shape, axes: int, padding: int) -> Shape:
    """Strides with a gap after each step along the first `axes` axes. Single elements are only set one apart."""
    strides, extent = [], 1
    for axis in reversed(range(len(shape))):
        strides.append(extent if axis >= axes else extent + (1 if axis == len(shape) - 1 else padding))
        extent = strides[-1] * shape[axis]
    return tuple(reversed(strides))


def _if_claimed(plan: Plan, case: Case, name: str, strides: Strides) -> Iterator[Arrangement]:
    if _is_claimed(plan, case, strides):
        yield Arrangement(name, strides)


def _is_claimed(plan: Plan, case: Case, strides: Strides) -> bool:
    try:
        plan.check_claimed(case, strides)
    except SpecError:
        return False
    return True
