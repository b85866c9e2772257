"""A PyTorch kernel's own account of its calls. It informs, and can only add to what is verified."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from kverify.results import Activity, Finding, FindingKind, Launch

_MOST_CONFIGS = 1000


class _Report(BaseModel):
    activity: Activity | None = None
    unchecked: list[str] = []
    notes: list[str] = []
    hints: list[str] = []
    """Notes for the case that its values are wrong."""
    configs: int = Field(1, ge=1, le=_MOST_CONFIGS)
    """The most that any of its `@triton.autotune` has."""


class Account:
    """All its reports so far."""

    def __init__(self) -> None:
        self.activity: Activity | None = None
        self.unchecked: list[str] = []
        self.configs = 1
        self._notes: list[str] = []
        self._hints: list[str] = []
        self._latest: dict[str, str] = {}

    def add(self, report: bytes) -> None:
        """The first call's counts stay. Later calls add the kernels and the configs that only they have used."""
        later = _Report.model_validate_json(report.replace(rb"\u0000", b""))
        self.activity = self.activity or later.activity
        self.unchecked = [*dict.fromkeys([*self.unchecked, *later.unchecked])][:_MOST_CONFIGS]
        self._notes, self._hints = max(self._notes, later.notes, key=len), later.hints
        self.configs = max(self.configs, later.configs)
        for launch in later.activity.launches if later.activity else ():
            self._add_launch(launch)

    def notes_on(self, findings: Sequence[Finding]) -> list[str]:
        has_wrong_values = any(each.kind is FindingKind.MISMATCH and each.count for each in findings)
        return self._notes + self._hints * has_wrong_values

    @property
    def with_configs(self) -> str:
        """Begins a sentence on the latest call."""
        named = [f"{name}'s config {config[:200]}" for name, config in self._latest.items()]
        return f"with {' and '.join(named[:3])}, " if named else ""

    def _add_launch(self, launch: Launch) -> None:
        assert self.activity is not None
        if launch.configs:
            self._latest[launch.name] = launch.configs[-1]
        known = next((each for each in self.activity.launches if each.name == launch.name), None)
        if known:
            known.configs = [*dict.fromkeys([*known.configs, *launch.configs])][:_MOST_CONFIGS]
        elif len(self.activity.launches) < _MOST_CONFIGS:
            self.activity.launches.append(launch)
