"""The one exception that blames the kernel."""

from app.schemas.result import Finding


class KernelError(Exception):
    """The kernel did not build, load or return."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding
