"""What a caller gets back. It is strict JSON: NaN and infinities are the strings "NaN", "Infinity" and "-Infinity"."""

import enum
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, computed_field


class Model(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings", use_attribute_docstrings=True)


class Status(enum.StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    CANCELLED = "cancelled"
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    ERROR = "error"


UNFINISHED = (Status.QUEUED, Status.RUNNING)


class FindingKind(enum.StrEnum):
    BUILD_ERROR = "build_error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    OUT_OF_BOUNDS = "out_of_bounds"
    INPUT_MODIFIED = "input_modified"
    UNWRITTEN_OUTPUT = "unwritten_output"
    MISMATCH = "mismatch"
    SPECIAL_VALUES = "special_values"
    NONDETERMINISTIC = "nondeterministic"
    DATA_RACE = "data_race"
    UNDEFINED_BEHAVIOR = "undefined_behavior"


class Element(Model):
    index: list[int]
    got: int | float
    expected: int | float
    bound: float
    inputs: dict[str, int | float] = Field(default_factory=dict)
    """For an elementwise op, the input values behind this element."""


class ErrorMap(Model):
    """The output as a matrix whose columns are its last axis, shrunk to a small grid."""

    rows: int
    columns: int
    cells: list[list[float]]
    """The share of wrong elements in each cell."""


class Finding(Model):
    kind: FindingKind
    message: str
    tensor: str | None = None
    trial: str | None = None
    count: int | None = None
    """How many elements are affected."""
    where: str | None = None
    what: str | None = None
    accepted_with: dict[str, JsonValue] | None = None
    """Request fields with which the kernel was seen to pass."""
    worst: list[Element] = Field(default_factory=list)
    error_map: ErrorMap | None = None
    access: Literal["read", "write"] | None = None
    offset: int | None = None
    """Of a stray access, in elements from the tensor's first."""
    signal: str | None = None
    line: int | None = None
    """In the submitted source, or in `file`."""
    other_line: int | None = None
    """Of the other access in a race."""
    file: str | None = None
    """One of `kernel.files`, or `reference.py` where `reference.check` failed."""


class Stats(Model):
    """Over the finite elements. Null where there are none."""

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    nan_count: int = 0
    inf_count: int = 0


class Bin(Model):
    up_to: float
    """A share of the bound. The bin starts where the one before it ends."""
    count: int


class Errors(Model):
    max_abs: float
    max_rel: float
    max_ulp: float
    bound_used: float
    """The largest error as a share of its bound. Above 1 is a failure."""
    vs_rounded: float | None = None
    """The errors' root mean square, over that of the true result rounded once. 1 is the best that the dtype allows."""
    lean: float | None = None
    """The slope of error on value: 0.01 if the results are 1% too large."""
    not_judged: int
    """Elements for which no bound could be derived."""
    histogram: list[Bin]


class TensorReport(Stats):
    shape: list[int]
    dtype: str
    role: Literal["input", "output"]
    reference: Stats | None = None
    errors: Errors | None = None


class NoiseTest(Model):
    limit_used: float | None
    """The errors as a whole, as a share of what honest rounding explains. Above 1 is a failure."""
    decisive: bool
    """Honest noise is so far below the values that a wrong result would have failed."""


class TrialReport(Model):
    name: str
    shape: list[int]
    passed: bool
    bound_used: float | None = None
    not_judged: int = 0
    decisive: bool = False
    """The bound or the noise test was narrow enough that a wrong result would have failed."""
    noise: dict[str, NoiseTest] = Field(default_factory=dict)
    """By output, where the noise test ended with this trial."""


class BuildReport(Model):
    language: str
    compiler: str
    flags: list[str]
    cached: bool
    log: str
    generated_source: str | None = None
    """PTX from CUDA and Triton; LLVM IR from TVM."""


class BuildResult(Model):
    """The answer to a build request. Nothing was launched, so it is never a pass."""

    status: Literal["built", "failed", "error"]
    passed: Literal[False] = False
    summary: str
    id: str | None = None
    """For `"kernel": {"id": ...}`. Null unless it was built."""
    findings: list[Finding] = Field(default_factory=list)
    build: BuildReport | None = None


class Timing(Model):
    median_ms: float
    min_ms: float
    max_ms: float
    spread_ms: float
    """The interquartile range."""
    launches: int
    gb_per_s: float
    """The bytes of the tensors that the kernel is given, over the median."""
    clock: str
    self_reported_ms: float | None = None
    """The median by the clock of the kernel's own process. It is finer, but the kernel could forge it."""
    disturbed: bool = False
    """Other jobs used the processor meanwhile."""
    baseline_ms: float | None = None
    """The baseline's median, taken in the same way."""
    speedup: float | None = None
    """The baseline's median over the kernel's."""


class Untried(Model):
    what: str
    field: str
    """The request's field that would try it."""


class Launch(Model):
    name: str
    language: str
    count: int
    """In one call of the entry."""
    configs: list[str] = Field(default_factory=list)
    """Those of its `@triton.autotune` that were verified."""


class Activity(Model):
    """What a PyTorch kernel or a host launcher did in one call, by its own process's account."""

    launches: list[Launch] = Field(default_factory=list)
    torch_ops: dict[str, int] = Field(default_factory=dict)
    """The PyTorch ops that computed for it, and how often. Views and allocations are left out."""


class Choice(Model):
    defines: dict[str, bool | int | float | str]
    """The tuned ones."""
    timing: Timing | None = None


class Candidate(Choice):
    status: Status
    summary: str


class Tuning(Model):
    best: Choice | None
    """The fastest of those that passed. None on the virtual GPU, which gives no times."""
    candidates: list[Candidate]
    combinations: int
    """How many there are, before restrictions and the budget."""


class FailingShape(Model):
    shape: list[int]
    shapes: dict[str, list[int]]
    summary: str


class Verdict(Model):
    """What a worker finds."""

    status: Status
    summary: str
    findings: list[Finding] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    untried: list[Untried] = Field(default_factory=list)
    """What a pass did not try, and could have."""
    unchecked: list[str] = Field(default_factory=list)
    """The checks that this device could not give."""
    activity: Activity | None = None
    sizes: dict[str, int] = Field(default_factory=dict)
    """A task file's module-level sizes that differed from its own, as they were verified."""
    reference_line: int | None = None
    """For an `error` in your own reference: the line of its source."""
    tensors: dict[str, TensorReport] = Field(default_factory=dict)
    """From the failing trial, or else from the first: the uploaded or the typical one."""
    trials: list[TrialReport] = Field(default_factory=list)
    smallest_failing: FailingShape | None = None
    build: BuildReport | None = None
    timing: Timing | None = None
    tuning: Tuning | None = None
    stdout: str = ""
    stderr: str = ""
    device: str | None = None
    sandbox: Literal["on", "off"] | None = None
    confinement: Literal["landlock", "namespaces"] | None = None
    """How the sandbox hid the host's files."""
    timings_ms: dict[str, float] = Field(default_factory=dict)


class Brief(Model):
    """A result as it is listed."""

    id: str
    status: Status
    summary: str
    op: str
    shape: list[int]
    dtype: str
    language: str
    labels: dict[str, str]
    seed: int
    created_at: datetime
    finished_at: datetime | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED


class Result(Verdict, Brief):
    attrs: dict[str, JsonValue]
    precision: str
    reproducer: str | None = None
    """Where to download the failing trial's tensors."""


class Problem(Model):
    field: str
    message: str


class Refusal(Model):
    detail: str
    errors: list[Problem] = Field(default_factory=list)
