"""One request, from its plan to its verdict."""

import contextlib
from concurrent.futures import Future
from dataclasses import replace

from app.backends.base import Built, Program
from app.planning.plan import DEVICE, Plan
from app.planning.variations import edge_cases
from app.schemas.result import BuildReport, FailingShape, Finding, FindingKind, Status, TrialReport, Verdict
from app.worker import reproducer
from app.worker.builds import processor
from app.worker.diagnosis.explain import Diagnosis, diagnose
from app.worker.examination import Examination, Failure, examine, setups
from app.worker.judge import blank_reports
from app.worker.kernel_process import KernelError, KernelProcess
from app.worker.rig import Rig
from app.worker.shrinking import shrink
from app.worker.standard import Standard
from app.worker.stopwatch import Stopwatch
from app.worker.workshop import Workshop
from ops import Case, trials
from ops.trials import Trial


class Build:
    """Starts at once, and runs while the first inputs are drawn."""

    def __init__(self, plan: Plan, program: Program, workshop: Workshop, stopwatch: Stopwatch) -> None:
        self._language = program.language
        self._recipe = plan.backend.recipe(program)
        self._cached = workshop.builds.cached(self._recipe)
        self._pending: Future[Built] | None = None

        def build() -> Built:
            with stopwatch.stage("build"):
                return workshop.builds.build(plan.backend, self._recipe)

        if self._cached is None:
            self._pending = workshop.background.submit(build)

    def _built(self) -> Built:
        built = self._pending.result() if self._pending else self._cached
        assert built is not None
        return built

    def artifact(self) -> bytes:
        built = self._built()
        if built.artifact is None:
            message = f"the kernel does not build: {built.error}"
            raise KernelError(Finding(kind=FindingKind.BUILD_ERROR, message=message, line=built.line))
        return built.artifact

    def report(self) -> BuildReport:
        return BuildReport(
            language=self._language,
            compiler=self._recipe.compiler,
            flags=list(self._recipe.flags),
            cached=self._cached is not None,
            log=self._built().log,
        )


class Job:
    def __init__(self, plan: Plan, workshop: Workshop) -> None:
        self._plan = plan
        self._workshop = workshop
        self._stopwatch = Stopwatch()
        self._build = Build(plan, plan.program, workshop, self._stopwatch)
        self._rig = self._rig_for(self._build, sanitize=False)
        self._standard = Standard.of(plan.case, plan.request.precision, plan.request.tolerance)
        self._verdict = Verdict(
            status=Status.PASSED,
            summary="",
            device=f"{DEVICE}: {processor().get('model name', 'unknown')}",
            sandbox=workshop.settings.sandbox,
        )
        self._files: dict[str, bytes] = {}

    def run(self) -> tuple[Verdict, bytes | None]:
        """The verdict and, for a failure, its reproducer."""
        verdict = self._verdict
        with contextlib.closing(self._rig.process):
            main = examine(self._rig, self._plan.case, self._trials(self._plan.case), self._standard, full=True)
            verdict.trials, verdict.tensors = main.reports, main.tensors or blank_reports(self._plan.case)
            edges = edge_cases(self._plan) if self._plan.request.dynamic and not main.failure else []
            failure = main.failure or self._examine_edges(edges)
            verdict.stdout, verdict.stderr = self._rig.process.output
            if failure:
                self._explain(failure)
        if self._plan.request.sanitize and not self._has(FindingKind.BUILD_ERROR, FindingKind.TIMEOUT):
            self._sanitize([failure.setup.case] if failure else [self._plan.case, *edges])
        self._conclude(main, len(edges))
        verdict.build = self._build.report()
        verdict.timings_ms = self._stopwatch.milliseconds()
        return verdict, reproducer.archive(self._plan, self._files) if verdict.findings else None

    def _rig_for(self, build: Build, *, sanitize: bool) -> Rig:
        process = KernelProcess(self._plan, self._workshop, build.artifact, sanitize=sanitize)
        return Rig(self._plan, self._workshop, process, self._stopwatch)

    def _has(self, *kinds: FindingKind) -> bool:
        return any(finding.kind in kinds for finding in self._verdict.findings)

    def _trials(self, case: Case, keep: Trial | None = None) -> list[Trial]:
        """All of them at the requested shape. At others, one round of each kind, and all of the kind in `keep`."""
        planned = trials.plan(case, special_values=self._plan.request.special_values)
        return [
            each for each in planned if case is self._plan.case or not each.turn or (keep and each.kind is keep.kind)
        ]

    def _examine_edges(self, cases: list[Case]) -> Failure | None:
        for case in cases:
            examination = examine(self._rig, case, self._trials(case), self._standard)
            self._verdict.trials.append(_merged(examination))
            if examination.failure:
                return examination.failure
        return None

    def _explain(self, failure: Failure) -> None:
        verdict, case = self._verdict, failure.setup.case
        if failure.findings and failure.findings[0].kind is FindingKind.BUILD_ERROR:
            verdict.findings = failure.findings
            return
        diagnosis = diagnose(self._rig, failure, self._standard)
        verdict.findings, verdict.tensors = diagnosis.findings, diagnosis.tensors or verdict.tensors
        self._files = diagnosis.files
        if case is not self._plan.case:
            verdict.summary = f"at shape {_shapes_text(case)}, "
        if self._plan.request.dynamic:
            verdict.smallest_failing = self._smallest(failure, diagnosis)

    def _smallest(self, failure: Failure, diagnosis: Diagnosis) -> FailingShape:
        summary = diagnosis.findings[0].message

        def fails(case: Case) -> bool:
            nonlocal summary
            smaller = examine(self._rig, case, self._trials(case, failure.setup.trial), self._standard).failure
            if smaller:
                summary = diagnose(self._rig, smaller, self._standard, brief=True).findings[0].message
            return smaller is not None

        case = shrink(self._plan, failure.setup.case, fails)
        shapes = {name: list(case.shapes[name]) for name in case.inputs}
        return FailingShape(shape=shapes[case.inputs[0]], shapes=shapes, summary=summary)

    def _sanitize(self, cases: list[Case]) -> None:
        build = Build(self._plan, replace(self._plan.program, sanitize=True), self._workshop, self._stopwatch)
        rig = self._rig_for(build, sanitize=True)
        with contextlib.closing(rig.process):
            for setup in (each for case in cases for each in setups(rig, case, self._trials(case))):
                try:
                    rig.launch(setup)
                except KernelError as error:
                    finding = error.finding.model_copy(update={"trial": setup.name})
                    if finding.line or not self._verdict.findings:
                        self._verdict.findings.insert(0, finding)
                        self._verdict.summary = (
                            "" if setup.case is self._plan.case else f"at shape {_shapes_text(setup.case)}, "
                        )
                    self._verdict.stderr += rig.process.output[1]
                    self._files = self._files or reproducer.tensor_files(setup, self._standard, rig.inputs(setup))
                    return
        self._verdict.notes.append("AddressSanitizer and UndefinedBehaviorSanitizer found nothing")

    def _conclude(self, main: Examination, edge_count: int) -> None:
        verdict, request = self._verdict, self._plan.request
        rule = "tolerance" if request.tolerance else "bound"
        if verdict.findings:
            verdict.status = Status.FAILED
            verdict.summary += verdict.findings[0].message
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
        if not main.reports[0].decisive and not all(each.all_zero for each in main.tallies[0].values()):
            verdict.notes.append(f"the {rule} is wide for typical values, so the pass rests on the decisive trials")
        used = max(each.bound_used or 0 for each in verdict.trials)
        shapes = f" and {edge_count} edge shapes" if edge_count else ""
        verdict.summary = f"{len(main.reports)} trials{shapes} passed, using at most {used:.0%} of the {rule}"


def _shapes_text(case: Case) -> str:
    return " x ".join(str(list(case.shapes[name])) for name in case.op.sized_inputs)


def _merged(examination: Examination) -> TrialReport:
    """An edge shape's trials, as one line."""
    reports = examination.reports
    return TrialReport(
        name=f"edge_shape, {reports[-1].name}" if examination.failure else "edge_shape",
        shape=reports[0].shape,
        passed=not examination.failure,
        bound_used=max(each.bound_used or 0 for each in reports),
        not_judged=sum(each.not_judged for each in reports),
        decisive=any(each.decisive for each in reports),
    )
