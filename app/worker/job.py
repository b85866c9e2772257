"""One request, from its plan to its verdict."""

import contextlib
from dataclasses import replace
from functools import partial

from app.backends.devices import Device
from app.planning import thorough
from app.planning.admission import Admission
from app.planning.baseline import about_baseline
from app.planning.plan import Plan, make_plan
from app.planning.variations import edge_cases
from app.worker import coverage
from app.worker.build.kernel_build import Builds
from app.worker.diagnosis import reproducer
from app.worker.diagnosis.containment import optional
from app.worker.diagnosis.explain import Diagnosis, diagnose
from app.worker.diagnosis.shrinking import shrink
from app.worker.errors import KernelError, UndecidedError, excused
from app.worker.examination import Examination, Failure, examine, setups
from app.worker.launch.inputs import InputSource
from app.worker.launch.kernel_process import KernelProcess
from app.worker.launch.launcher import Launcher
from app.worker.launch.setup import Setup
from app.worker.regions import counted
from app.worker.resources import Resources
from app.worker.stopwatch import Stopwatch
from app.worker.tensor_reports import blank_reports
from app.worker.timing import time_kernel
from kverify.results import FailingShape, Finding, FindingKind, Status, Timing, TrialReport, Untried, Verdict
from ops import Case
from ops.bounds import Step
from ops.trials import Trial


class Job:
    def __init__(self, plan: Plan, resources: Resources, device: Device, source: InputSource) -> None:
        """The build starts at once."""
        self._plan = plan = thorough.widened(plan)
        self._failed: Setup | None = None
        self._resources = resources
        self._device = device
        self._source = source
        self._brief = False
        self._stopwatch = Stopwatch()
        self.builds = self._builds_of(plan)
        self._launcher = self._launcher_for(plan, self.builds)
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
        verdict, self._brief = self._verdict, brief
        try:
            self._verify()
        except UndecidedError as error:
            verdict.status, verdict.summary = error.status, str(error)
            verdict.tensors = verdict.tensors or blank_reports(self._plan.case)
        if self._failed and (other := thorough.with_shared_strides(self._plan, self._failed.arrangement)):
            again = Job(other, self._resources, self._device, self._source).run(brief=brief)
            if len(again[0].trials) > len(verdict.trials) or not again[0].findings:
                return again
        coverage.describe(verdict, self._plan, self._failed, self._launcher.refused)
        if self._device.is_virtual and "virtual GPU" not in verdict.summary:
            verdict.summary += " (on the virtual GPU)"
        account = self._launcher.process.account
        verdict.activity, verdict.unchecked = account.activity, account.unchecked
        verdict.notes += account.notes_on(verdict.findings)
        verdict.build = self._launcher.process.extensions.added_to(self.builds.telling.report())
        verdict.timings_ms = self._stopwatch.milliseconds()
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
        if unfinished and thorough.SANITIZERS in self._plan.added:
            verdict.untried.append(Untried(what=f"a sanitizer's whole run: {unfinished}", field=thorough.SANITIZERS))
            unfinished = None
        if self._plan.request.benchmark and not (verdict.findings or unfinished or main.unproven()):
            self._time()
        self._conclude(main, sum(not self._launcher.has_refused(each) for each in edges))
        if unfinished and not verdict.findings:
            verdict.status, verdict.summary = Status.INCONCLUSIVE, unfinished

    def _builds_of(self, plan: Plan) -> Builds:
        # A closure over `self` would be a cycle, which keeps the tensors' memory mapped.
        return Builds(plan.program, partial(self._resources.start_build, plan.backend, stopwatch=self._stopwatch))

    def _launcher_for(self, plan: Plan, builds: Builds, sanitizer: str | None = None) -> Launcher:
        process = KernelProcess(plan, self._resources, builds.artifact, self._device, sanitizer)
        return Launcher(plan, self._resources, process, self._source, self._stopwatch)

    def _timed(self, launcher: Launcher, *, must_be_right: bool = True) -> Timing | Failure:
        with self._resources.locks.alone(self._device) as turn:
            timed = time_kernel(launcher, self._criterion, must_be_right=must_be_right)
        return timed if isinstance(timed, Failure) else timed.model_copy(update={"disturbed": turn.disturbed})

    def _time(self) -> None:
        verdict = self._verdict
        with contextlib.closing(self._launcher.process):
            if isinstance(timed := self._timed(self._launcher), Failure):
                verdict.trials.append(TrialReport(name="timed", shape=verdict.trials[0].shape, passed=False))
                self._explain(timed)
                verdict.summary = "while it was timed, "
                return
        verdict.timing = timed
        if self._plan.baseline and (other := self._time_baseline(self._plan.baseline)):
            timed.baseline_ms, timed.speedup = other.median_ms, other.median_ms / timed.median_ms
            timed.disturbed |= other.disturbed

    def _time_baseline(self, admission: Admission) -> Timing | None:
        """Its faults are not the kernel's. A reference in the kernel's dtype need not meet the kernel's bound."""
        with about_baseline():
            plan = make_plan(admission)
        launcher = self._launcher_for(plan, builds := self._builds_of(plan))
        with contextlib.closing(builds), contextlib.closing(launcher.process):
            try:
                timed = self._timed(launcher, must_be_right=bool(self._plan.request.baseline))
                if not isinstance(timed, Failure):
                    return timed
                why = timed.findings[0].message if timed.findings else "its values are wrong"
            except UndecidedError as error:
                why = str(error)
        self._verdict.notes.append(f"there is no speed-up, since the baseline failed: {why}")
        return None

    def _has(self, *kinds: FindingKind) -> bool:
        return any(finding.kind in kinds for finding in self._verdict.findings)

    def _trials(self, case: Case, keep: Trial | None = None) -> list[Trial]:
        """All of them at the requested shape. At others, one round of each kind, and all of the kind in `keep`."""
        planned = self._plan.trials(case, special_values=self._plan.request.special_values)
        return [
            each for each in planned if case is self._plan.case or not each.turn or (keep and each.kind is keep.kind)
        ]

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
        """Returns why a sanitizer could not finish, if one could not."""
        if self._device.is_virtual:
            self._verdict.notes.append("sanitize adds no run: the virtual GPU's checks are part of every launch")
            return None
        builds = self._builds_of(replace(self._plan, program=replace(self._plan.program, sanitize=True)))
        for sanitizer in self._plan.backend.sanitizers(self._device):
            launcher = self._launcher_for(self._plan, builds, sanitizer)
            try:
                for setup in (each for case in cases for each in setups(launcher, case, self._trials(case))):
                    if not self._launcher.has_refused(setup.case, setup.arrangement):
                        launcher.launch(setup)
                launcher.process.finish()
            except KernelError as error:
                # The kernel has built and returned without the sanitizer, so these are the sanitizer's limits.
                excuse = excused(error.finding, builds.telling.wait().obstacle or launcher.process.obstacle)
                if excuse or error.finding.kind in (FindingKind.TIMEOUT, FindingKind.BUILD_ERROR):
                    return f"the values are right, but under {sanitizer} {excuse or error.finding.message}"
                self._add_sanitized(error.finding, launcher, setup)
                return None
            finally:
                launcher.process.close()
            if objection := self._plan.backend.sanitizer_objection("\n".join(launcher.process.output)):
                return f"the values are right, but {sanitizer} could not check them all: {objection[:500]}"
            self._verdict.notes.append(f"{sanitizer} found nothing")
        return None

    def _add_sanitized(self, finding: Finding, launcher: Launcher, setup: Setup) -> None:
        if finding.line or not self._verdict.findings:
            self._verdict.findings.insert(0, finding.model_copy(update={"trial": setup.name}))
            self._verdict.summary = "" if setup.case is self._plan.case else f"at shape {_shapes_text(setup.case)}, "
        self._verdict.stdout += launcher.process.output[0]
        self._verdict.stderr += launcher.process.output[1]
        self._files = self._files or reproducer.tensor_files(setup, self._criterion, launcher.inputs(setup))

    def _conclude(self, main: Examination, edge_count: int) -> None:
        verdict, request = self._verdict, self._plan.request
        rule = "tolerance" if request.tolerance else "bound"
        if verdict.findings:
            verdict.status = Status.FAILED
            verdict.summary += verdict.findings[0].message
            obstacle = self.builds.telling.wait().obstacle or self._launcher.process.obstacle
            if excuse := excused(verdict.findings[0], obstacle):
                verdict.status, verdict.summary = Status.ERROR, excuse
            return
        if main.varies:
            verdict.notes.append(f"results vary from launch to launch, within the {rule}")
        if request.dynamic and not edge_count:
            verdict.notes.append("no other shape was tried: the kernel's defines or `supports` allow only this one")
        if unproven := main.unproven():
            verdict.status = Status.INCONCLUSIVE
            remedy = "a tighter tolerance, or none" if request.tolerance else "a finer precision or a smaller shape"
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
        if by_noise_alone := Step.DEEP in main.case.steps and not request.tolerance:
            tests = [test for each in verdict.trials for test in each.noise.values()]
            used, rule = max((each.limit_used or 0 for each in tests), default=0), "noise test's limits"
        shapes = f" and {edge_count} edge shapes" if edge_count else ""
        if not (request.op or request.reference):
            verdict.notes.append("only the uploaded inputs were tried; an op or a reference adds the generated trials")
        verdict.summary = (
            f"{counted(len(main.reports), 'trial')}{shapes} passed, using at most {used:.0%} of the {rule}"
        )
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
