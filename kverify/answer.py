"""A result as a Python caller gets it."""

from kverify import report, results


class Result(results.Result):
    """True only if it passed. As text, it is the diagnosis."""

    case: str
    """The same in every run of this case, whatever its source is by then."""

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return report.render(self.model_dump(mode="json"))

    def __repr__(self) -> str:
        return report.printable(f"<{self.status}: {self.summary}>")
