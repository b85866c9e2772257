"""A case as the kernel is handed it: its buffers, its scalar arguments and its grid."""

from app.planning.plan import Plan
from app.planning.variations import Arrangement
from app.worker.launch.buffer_view import BufferView
from app.worker.launch.buffers import Side, distinct, lay_out
from ops import Case
from ops.dtypes import Array
from ops.threads import Threads


class Placement:
    """It serves all launches of one case in one arrangement."""

    def __init__(self, plan: Plan, case: Case, arrangement: Arrangement, threads: Threads) -> None:
        self.case = case
        self.arrangement = arrangement
        scope = plan.scope(case, arrangement.strides)
        self.scalars = [None if arg.expression is None else arg.scalar(scope) for arg in plan.args]
        self.geometry = plan.geometry(scope, case)
        scratch = plan.scratch(scope)
        self.buffers = {side: lay_out(case, plan.kernel, arrangement, side, scratch) for side in Side}
        self._threads = threads
        self._views: dict[tuple[Side, int], dict[str, BufferView]] = {}

    def views(self, side: Side, memory: Array) -> dict[str, BufferView]:
        """One for each buffer that is not another's."""
        key = (side, id(memory))  # the views keep the memory alive, so its id stays its own
        if key not in self._views:
            self._views[key] = {
                each.name: BufferView(each, memory, self._threads) for each in distinct(self.buffers[side])
            }
        return self._views[key]
