"""Common mistakes, each as the reference again on other inputs, with other attrs or at other positions."""

from collections.abc import Iterator

from app.worker.diagnosis.honest import Problem
from app.worker.diagnosis.slips.changes import Slip
from app.worker.diagnosis.slips.misreadings import off_by_one, other_attrs, other_inputs, relatives
from app.worker.diagnosis.slips.narrowing import narrowed
from app.worker.diagnosis.slips.terms import extra_terms, lost_terms


def slips(problem: Problem) -> Iterator[Slip]:
    """The likeliest first, since there may be no time for all."""
    for source in (lost_terms, other_attrs, off_by_one, extra_terms, other_inputs, relatives, narrowed):
        yield from source(problem)
