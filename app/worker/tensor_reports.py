"""Each tensor's statistics and errors, as a result gives them."""

from collections.abc import Mapping
from functools import partial

from kverify.results import Bin, Errors, Stats, TensorReport
from ops import Case
from ops.dtypes import Array, name_of
from ops.judging import Tally, stats
from ops.judging.residuals import pooled
from ops.judging.stats import Moments
from ops.own.case import MOST_TENSORS
from ops.threads import Threads


def tensor_reports(
    case: Case, inputs: Mapping[str, Array], tallies: Mapping[str, Tally], threads: Threads
) -> dict[str, TensorReport]:
    """`tallies` must come from judging with stats."""
    reports = blank_reports(case)
    for name in reports.keys() - case.outputs:
        blocks = threads.over(partial(_moments_of, inputs[name].reshape(-1)), case.size(name))
        reports[name] = reports[name].model_copy(update=stats.merged(blocks))
    for name, tally in tallies.items():
        absolute, relative, ulps = map(max, zip(*tally.errors, strict=True))
        residuals = pooled(tally.residuals) if tally.residuals else None
        errors = Errors(
            max_abs=absolute,
            max_rel=relative,
            max_ulp=ulps,
            bound_used=tally.bound_used,
            vs_rounded=residuals.against_rounding if residuals else None,
            lean=residuals.lean if residuals else None,
            not_judged=tally.unbounded,
            histogram=[Bin(up_to=edge, count=count) for edge, count in tally.histogram],
        )
        reference = Stats.model_validate(stats.merged(tally.reference))
        measured = {**stats.merged(tally.got), "reference": reference, "errors": errors}
        reports[name] = reports[name].model_copy(update=measured)
    return reports


def blank_reports(case: Case) -> dict[str, TensorReport]:
    """A deep module's hundreds of parameters are left out, but for the first."""
    left_out = set(case.inputs[MOST_TENSORS:])
    return {
        name: TensorReport(
            shape=list(shape), dtype=name_of(case.dtypes[name]), role="input" if name in case.inputs else "output"
        )
        for name, shape in case.shapes.items()
        if name not in left_out
    }


def _moments_of(flat: Array, chunk: slice) -> Moments:
    return stats.moments(flat[chunk])
