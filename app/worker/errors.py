"""When the kernel is to blame."""

from kverify.results import Finding, FindingKind, Status

# What follows when a kernel is refused something. Wrong values and stray accesses are its own doing all the same.
_AFTER_AN_OBSTACLE = (FindingKind.BUILD_ERROR, FindingKind.CRASH, FindingKind.TIMEOUT, FindingKind.UNWRITTEN_OUTPUT)


class KernelError(Exception):
    """The kernel did not build, load or return."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class UndecidedError(Exception):
    """The device has reached a limit of its own, which says nothing about the kernel."""

    def __init__(self, status: Status, summary: str) -> None:
        super().__init__(summary)
        self.status = status


def excused(finding: Finding, obstacle: str | None) -> str | None:
    """The summary of an `error`, if the host put an obstacle in the kernel's way that explains this finding."""
    return f"{obstacle}: {finding.message}" if obstacle and finding.kind in _AFTER_AN_OBSTACLE else None
