"""What one launch is to be."""

from typing import NamedTuple

from app.planning.variations import Arrangement
from app.worker.launch.buffers import Buffer, Side, canary, overread_canary
from ops import Case
from ops.trials import Trial


class Setup(NamedTuple):
    """All that a launch starts from."""

    case: Case
    trial: Trial
    side: Side
    poison_turn: int = 0
    canary_turn: int | None = 0
    """None fills the slack with zeros."""
    arrangement: Arrangement = Arrangement()
    timed: bool = False

    @property
    def name(self) -> str:
        return f"{self.trial.name}, {self.arrangement.name}" if self.arrangement.name else self.trial.name

    def canary(self, buffer: Buffer, position: int) -> int:
        """Each buffer has its own, so that copying one's slack to another's shows."""
        pattern = overread_canary if buffer.overread else canary
        return 0 if self.canary_turn is None else pattern(buffer.dtype, self.canary_turn + position)

    def with_other_poison(self) -> "Setup":
        return self._replace(poison_turn=self.poison_turn + 1)
