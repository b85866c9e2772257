"""A case as the kernel is handed it: its buffers, its scalar arguments and its grid."""

from collections.abc import Mapping, Sequence

from app.planning.plan import Plan
from app.planning.signature import Geometry
from app.planning.variations import Arrangement
from app.worker.launch.buffer_view import BufferView
from app.worker.launch.buffers import Buffer, Side, guard, lay_out, moved_to
from ops import Case
from ops.dtypes import Array, name_of
from ops.threads import Threads


class Placement:
    """It serves all launches that have the same buffers."""

    def __init__(
        self, plan: Plan, buffers: Mapping[str, Buffer], scalars: Sequence[int | float | None], geometry: Geometry
    ) -> None:
        self.buffers = buffers
        self.geometry = geometry
        self._parameters = parameters = plan.program.parameters
        self._scalars = scalars
        self._distinct = [buffer for name, buffer in buffers.items() if buffer.name == name]
        self.extent = self._distinct[-1].window_offset + self._distinct[-1].window_length
        # Windows begin on a page, so a tensor's place in its own is aligned as its address is.
        values = [buffers[each.name].start if at is None else at for each, at in zip(parameters, scalars, strict=True)]
        self.specialisation = plan.backend.specialisation(parameters, values)
        self.windows: list[tuple[int, ...]] = []
        """The fields of each `kernel_host.Window`, with addresses that start at 0."""
        address = 0
        for each in self._distinct:
            address, span = address + guard(each), each.as_mapped.window_length
            self.windows.append((address, each.window_offset, each.window_length, each.rows, span))
            address += span
        self._views: dict[int, dict[str, BufferView]] = {}
        self._arguments: dict[int, list[tuple[object, ...]]] = {}

    def views(self, memory: Array, threads: Threads) -> dict[str, BufferView]:
        """One for each buffer that is not another's."""
        key = id(memory)  # the views keep the memory alive, so its id stays its own
        if key not in self._views:
            self._views[key] = {each.name: BufferView(each, memory, threads) for each in self._distinct}
        return self._views[key]

    def placed(self, base: int) -> dict[int, Buffer]:
        """The buffers by their tensors' addresses, in a process whose windows start at `base`."""
        pairs = zip(self.windows, self._distinct, strict=True)
        return {base + window[0] + each.start: each.as_mapped for window, each in pairs}

    def arguments(self, base: int) -> list[tuple[object, ...]]:
        """The fields of each `kernel_host.Argument`."""
        if base not in self._arguments:
            places = {
                each.name: (at, each.shape, each.strides, each.overread) for at, each in self.placed(base).items()
            }
            self._arguments[base] = [
                (name_of(each.dtype), *(places[self.buffers[each.name].name] if each.is_tensor else [scalar]))
                for each, scalar in zip(self._parameters, self._scalars, strict=True)
            ]
        return self._arguments[base]


class Placements(dict[Side, Placement]):
    """Of one case in one arrangement. Each is made when it is first needed."""

    def __init__(self, plan: Plan, case: Case, arrangement: Arrangement) -> None:
        self.case = case
        self.arrangement = arrangement
        self._plan = plan
        scope = plan.scope(case, arrangement.strides)
        self._scalars = [None if arg.expression is None else arg.scalar(scope) for arg in plan.args]
        self._geometry = plan.geometry(scope, case)
        self._buffers = lay_out(case, plan.kernel, arrangement, plan.scratch(scope))

    def __missing__(self, side: Side) -> Placement:
        buffers = moved_to(side, self._buffers, self._plan.kernel)
        self[side] = Placement(self._plan, buffers, self._scalars, self._geometry)
        return self[side]
