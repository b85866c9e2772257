"""One request, from its plan to its verdict."""

import contextlib

from app.backends.devices import Device
from app.planning import thorough
from app.planning.cases import tries_special_values
from app.planning.plan import Plan
from app.planning.variations import edge_cases
from app.worker import coverage
from app.worker.conclusion import conclude
from app.worker.diagnosis import reproducer
from app.worker.diagnosis.containment import optional
from app.worker.diagnosis.explain import Diagnosis, diagnose
from app.worker.diagnosis.shrinking import shrink
from app.worker.errors import UndecidedError, excused
from app.worker.examination import Examination, Failure, examine
from app.worker.launch.inputs import InputSource
from app.worker.launch.launchers import Launchers
from app.worker.launch.setup import Setup
from app.worker.resources import Resources
from app.worker.sanitizing import sanitize
from app.worker.stopwatch import Stopwatch
from app.worker.tensor_reports import blank_reports
from app.worker.timing import add_speedup, time_kernel
from kverify.results import FailingShape, FindingKind, Status, TrialReport, Untried, Verdict
from ops import Case
from ops.trials import Trial


class Job:
    def __init__(self, plan: Plan, resources: Resources, device: Device, source: InputSource) -> None:
        """The build starts at once."""
        self._plan = plan = thorough.widened(plan)
        self._failed: Setup | None = None
        self._brief = False
        self._launchers = Launchers(resources, device, source, Stopwatch())
        self.builds = self._launchers.builds_of(plan)
        self._launcher = self._launchers.make(plan, self.builds)
        self._criterion = plan.criterion()
        self._verdict = Verdict(
            status=Status.PASSED,
            summary="",
            device=plan.backend.runs_on(device),
            sandbox=resources.settings.sandbox,
            confinement=resources.jail.confinement,
        )
        self._files: dict[str, bytes] = {}

    def run(self, *, brief: bool = False) -> tuple[Verdict, bytes | None]:
        """The verdict and, for a failure, its reproducer. With `brief`, a failure is only summed up."""
        verdict, launchers, self._brief = self._verdict, self._launchers, brief
        try:
            self._verify()
        except UndecidedError as error:
            verdict.status, verdict.summary = error.status, str(error)
            verdict.tensors = verdict.tensors or blank_reports(self._plan.case)
        if self._failed and (other := thorough.with_shared_strides(self._plan, self._failed.arrangement)):
            again = Job(other, launchers.resources, launchers.device, launchers.source).run(brief=brief)
            if len(again[0].trials) > len(verdict.trials) or not again[0].findings:
                return again
        coverage.describe(verdict, self._plan, self._failed, self._launcher.refused)
        if launchers.device.is_virtual and "virtual GPU" not in verdict.summary:
            verdict.summary += " (on the virtual GPU)"
        account = self._launcher.process.account
        verdict.activity, verdict.unchecked = account.activity, account.unchecked
        verdict.notes += account.notes_on(verdict.findings)
        verdict.build = self._launcher.process.extensions.added_to(self.builds.telling.report())
        verdict.timings_ms = launchers.stopwatch.milliseconds()
        return verdict, reproducer.archive(self._plan, self._files) if verdict.findings and not brief else None

    def _verify(self) -> None:
        verdict = self._verdict
        with contextlib.closing(self.builds), contextlib.closing(self._launcher.process):
            main = examine(self._launcher, self._plan.case, self._trials(self._plan.case), self._criterion, full=True)
            verdict.trials, verdict.tensors = list(main.reports), main.tensors or blank_reports(self._plan.case)
            edges = edge_cases(self._plan) if self._plan.request.dynamic and not main.failure else []
            failure = main.failure or self._examine_edges(edges) or self._examine_configs(main, edges)
            verdict.stdout, verdict.stderr = self._launcher.process.output
            if failure:
                self._explain(failure)
        unfinished = None
        if self._plan.request.sanitize and not self._has(FindingKind.BUILD_ERROR, FindingKind.TIMEOUT):
            unfinished = self._sanitize(
                [failure.setup.case] if failure else thorough.sanitized_cases(self._plan, edges)
            )
        if self._plan.request.benchmark and not (verdict.findings or unfinished or main.unproven()):
            self._time()
        if verdict.findings:
            self._blame()
            return
        conclude(verdict, self._plan.request, main, sum(not self._launcher.has_refused(each) for each in edges))
        if unfinished:
            verdict.status, verdict.summary = Status.INCONCLUSIVE, unfinished

    def _time(self) -> None:
        verdict = self._verdict
        with contextlib.closing(self._launcher.process):
            if isinstance(timed := time_kernel(self._launcher, self._launchers, self._criterion), Failure):
                verdict.trials.append(TrialReport(name="timed", shape=verdict.trials[0].shape, passed=False))
                self._explain(timed)
                verdict.summary = "while it was timed, "
                return
        verdict.timing = timed
        if why := add_speedup(timed, self._plan, self._launchers, self._criterion):
            verdict.notes.append(f"there is no speed-up, since the baseline failed: {why}")

    def _has(self, *kinds: FindingKind) -> bool:
        return any(finding.kind in kinds for finding in self._verdict.findings)

    def _trials(self, case: Case, keep: Trial | None = None) -> list[Trial]:
        """All of them at the requested shape. At others, one round of each kind, and all of those in `keep`."""
        planned = self._plan.trials(case, special_values=tries_special_values(self._plan.request))
        kept = {keep.kind, (keep.carries or keep).kind} if keep else set()
        return [each for each in planned if case is self._plan.case or not each.turn or each.kind in kept]

    def _examine_edges(self, cases: list[Case]) -> Failure | None:
        for case in cases if self._plan.program.specialisation else ():
            self.builds.start(self._plan.specialisation(case))  # they compile while the first shapes run
        for case in cases:
            if failure := self._examine_briefly(case, "edge_shape"):
                return failure
        return None

    def _examine_configs(self, main: Examination, edges: list[Case]) -> Failure | None:
        """Production may pick any config of an autotuner. After a failure, the launcher stays with its config."""
        first, config = self._launcher, 1
        while config < first.process.account.configs:  # another config may lead to another autotuner
            self._launcher, config = first.with_config(config), config + 1
            for case in (self._plan.case, *edges):
                if failure := self._examine_briefly(case, f"autotune config {config}", main):
                    return failure
        self._launcher = first
        return None

    def _examine_briefly(self, case: Case, name: str, like: Examination | None = None) -> Failure | None:
        examination = examine(self._launcher, case, self._trials(case), self._criterion, like=like)
        if examination.reports:
            self._verdict.trials.append(_merged(examination, name))
        return examination.failure

    def _explain(self, failure: Failure) -> None:
        verdict, case, self._failed = self._verdict, failure.setup.case, failure.setup
        verdict.summary = self._launcher.process.account.with_configs
        if case is not self._plan.case:
            verdict.summary += f"at shape {_shapes_text(case)}, "
        if failure.findings and failure.findings[0].kind is FindingKind.BUILD_ERROR:
            verdict.findings = failure.findings
            return
        diagnosis = diagnose(self._launcher, failure, self._criterion, brief=self._brief)
        verdict.findings, verdict.tensors = diagnosis.findings, diagnosis.tensors or verdict.tensors
        self._files = diagnosis.files
        if self._plan.request.dynamic and not self._brief:
            with optional("the smallest failing shape"):
                verdict.smallest_failing = self._smallest(failure, diagnosis)

    def _smallest(self, failure: Failure, diagnosis: Diagnosis) -> FailingShape:
        def failure_at(case: Case) -> Failure | None:
            return examine(self._launcher, case, self._trials(case, failure.setup.trial), self._criterion).failure

        smallest = shrink(self._plan, failure, failure_at)
        case, summary = smallest.setup.case, diagnosis.findings[0].message
        if smallest is not failure:
            # Later launches have overwritten its values.
            again = failure_at(case) if smallest.launched else smallest
            summary = "it failed at this shape once, but not when it was launched again"
            if again:
                summary = diagnose(self._launcher, again, self._criterion, brief=True).findings[0].message
        shapes = {name: list(case.shapes[name]) for name in case.inputs}
        return FailingShape(shape=shapes[case.inputs[0]], shapes=shapes, summary=summary)

    def _sanitize(self, cases: list[Case]) -> str | None:
        """Returns why a sanitizer that was asked for could not finish, if one could not."""
        verdict, found = self._verdict, sanitize(self._launcher, self._launchers, cases, self._trials)
        verdict.notes += found.notes
        if found.failure:
            setup, (finding,) = found.failure.setup, found.failure.findings
            if finding.line or not verdict.findings:
                verdict.findings.insert(0, finding)
                verdict.summary = "" if setup.case is self._plan.case else f"at shape {_shapes_text(setup.case)}, "
            verdict.stdout += found.output[0]
            verdict.stderr += found.output[1]
            self._files = self._files or reproducer.tensor_files(setup, self._criterion, self._launcher.inputs(setup))
        if found.unfinished and thorough.SANITIZERS in self._plan.added:
            what = f"a sanitizer's whole run: {found.unfinished}"
            verdict.untried.append(Untried(what=what, field=thorough.SANITIZERS))
            return None
        return found.unfinished

    def _blame(self) -> None:
        verdict = self._verdict
        verdict.status = Status.FAILED
        verdict.summary += verdict.findings[0].message
        obstacle = self.builds.telling.wait().obstacle or self._launcher.process.obstacle
        if excuse := excused(verdict.findings[0], obstacle):
            verdict.status, verdict.summary = Status.ERROR, excuse


def _shapes_text(case: Case) -> str:
    return " x ".join(str(list(case.shapes[name])) for name in case.op.sized_inputs)


def _merged(examination: Examination, name: str) -> TrialReport:
    """The trials of an edge shape or a config, as one line."""
    reports = examination.reports
    return TrialReport(
        name=f"{name}, {reports[-1].name}" if examination.failure else name,
        shape=reports[0].shape,
        passed=not examination.failure,
        bound_used=max(each.bound_used or 0 for each in reports),
        not_judged=sum(each.not_judged for each in reports),
        decisive=any(each.decisive for each in reports),
    )
