"""The verdict on a kernel in which nothing was found wrong."""

from app.schemas.request import Request
from app.worker.examination import Examination
from app.worker.regions import counted
from kverify.results import Status, Verdict
from ops.bounds import Step


def conclude(verdict: Verdict, request: Request, main: Examination, edge_count: int) -> None:
    """It stays a pass only if a wrong kernel would have failed."""
    rule = "tolerance" if request.tolerance else "bound"
    if main.varies:
        verdict.notes.append(f"results vary from launch to launch, within the {rule}")
    if request.dynamic and not edge_count:
        verdict.notes.append("no other shape was tried: the kernel's defines or `supports` allow only this one")
    by_noise_alone = Step.DEEP in main.case.steps and not request.tolerance
    if unproven := main.unproven():
        verdict.status = Status.INCONCLUSIVE
        remedy = "a tighter tolerance, or none" if request.tolerance else "a finer precision or a smaller shape"
        if by_noise_alone:  # a norm over a few elements magnifies every error
            rule, remedy = "honest rounding noise", "a finer precision, fewer layers or a larger batch"
        verdict.summary = (
            f"{' and '.join(unproven)}: nothing was found wrong, but in every trial the {rule} is about as wide as "
            f"the values, so a wrong kernel could pass too; try {remedy}"
        )
        return
    if not all(each.decisive or each.all_zero or name in main.quiet for name, each in main.tallies[0].items()):
        verdict.notes.append(
            f"the {rule} is wide for {main.reports[0].name} values, so the pass rests on the decisive trials"
        )
    used = max(each.bound_used or 0 for each in verdict.trials)
    if by_noise_alone:
        tests = [test for each in verdict.trials for test in each.noise.values()]
        used, rule = max((each.limit_used or 0 for each in tests), default=0), "noise test's limits"
    shapes = f" and {edge_count} edge shapes" if edge_count else ""
    if not (request.op or request.reference):
        verdict.notes.append("only the uploaded inputs were tried; an op or a reference adds the generated trials")
    verdict.summary = f"{counted(len(main.reports), 'trial')}{shapes} passed, using at most {used:.0%} of the {rule}"
    if checked := main.case.checked:
        compared = verdict.summary if main.case.compared else verdict.summary.partition(",")[0]
        verdict.summary = f"{compared}; reference.check judged {', '.join(checked)}"
    if main.beyond_check:
        names = ", ".join(dict.fromkeys(main.beyond_check))
        verdict.notes.append(f"reference.check was left out on {names}, where the reference fails it too")
    if by_noise_alone:
        verdict.notes.append("the reference has too many layers for a bound, so the noise test decided")
    elif not_judged := sum(each.not_judged for each in main.reports):
        share = not_judged / main.elements
        verdict.summary += f"; {f'{share:.1%}' if share >= 0.001 else 'under 0.1%'} of the elements had no bound"
