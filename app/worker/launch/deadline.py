"""How long the worker waits for a kernel's process."""

from app.sandbox.children import Child

_MOST_BUILDS = 4


class Deadline:
    """It stands still while the kernel's own code compiles or imports, for as long as a few builds may take."""

    def __init__(self, child: Child, limit_s: float, build_s: float) -> None:
        self._child = child
        self._end_s = child.waited_s + limit_s
        self._spare_s = _MOST_BUILDS * build_s
        self._compiling_since: float | None = None
        self._depth = 0

    @property
    def is_compiling(self) -> bool:
        return self._compiling_since is not None

    @property
    def left_s(self) -> float:
        return self._end_s + self._spare_s * self.is_compiling - self._child.waited_s

    def set_compiling(self, compiling: bool) -> None:
        if self._compiling_since is not None:
            spent = min(self._child.waited_s - self._compiling_since, self._spare_s)
            self._end_s, self._spare_s = self._end_s + spent, self._spare_s - spent
        self._depth = max(self._depth + (1 if compiling else -1), 0)  # a compiler imports, and a package compiles
        self._compiling_since = self._child.waited_s if self._depth else None
