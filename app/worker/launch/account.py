"""A PyTorch kernel's own account of its calls. It informs, and can only add to what is verified."""

from collections.abc import Sequence

from pydantic import BaseModel, Field, PrivateAttr

from kverify.results import Activity, Finding, FindingKind, Launch

_MOST_CONFIGS = 1000


class Account(BaseModel):
    activity: Activity | None = None
    unchecked: list[str] = []
    notes: list[str] = []
    hints: list[str] = []
    """Notes for the case that its values are wrong."""
    configs: int = Field(1, ge=1, le=_MOST_CONFIGS)
    """The most that any of its `@triton.autotune` has."""

    _latest: dict[str, str] = PrivateAttr(default_factory=dict)

    def add(self, report: bytes) -> None:
        """The first call's counts stay. Later calls add the kernels and the configs that only they have used."""
        later = Account.model_validate_json(report.replace(rb"\u0000", b""))
        self.activity = self.activity or later.activity
        self.unchecked = [*dict.fromkeys([*self.unchecked, *later.unchecked])][:_MOST_CONFIGS]
        self.notes, self.hints = max(self.notes, later.notes, key=len), later.hints
        self.configs = max(self.configs, later.configs)
        for launch in later.activity.launches if later.activity else ():
            self._add_launch(launch)

    def notes_on(self, findings: Sequence[Finding]) -> list[str]:
        has_wrong_values = any(each.kind is FindingKind.MISMATCH and each.count for each in findings)
        return self.notes + self.hints * has_wrong_values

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
