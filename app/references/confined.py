"""A job's reference as the worker sees it. Each call is carried out in a confined process."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from app.caches.reference_cache import Scope
from app.references.process import GARBLED, Order, ReferenceProcess, Reply
from app.references.spares import Spares
from app.schemas.reference import Reference
from app.schemas.request import Request
from app.settings import Settings
from ops import Case, Expected
from ops.blocks import Region
from ops.bounds import Allowance, Step
from ops.bounds.arithmetic import DEFAULT
from ops.bounds.array import Choices
from ops.dtypes import Array, is_float, name_of
from ops.errors import ReferenceFaultError, SpecError
from ops.evaluation import Sample
from ops.layout import Free, Shape
from ops.memo import afresh
from ops.own.calling import Calling
from ops.own.case import UNCUT_BYTES_PER_ELEMENT, OwnCase, Survey, Violation
from ops.own.description import Budget, Description, Tensor
from ops.own.function import check_size
from ops.trials import Trial, draw
from ops.trials.plan import Kind

_LEAST_TIMEOUT_S = 5
_FLOPS_PER_ELEMENT_AT_THE_LIMIT = 1024


class ConfinedReference:
    """One job's reference. Each thread that needs it at the same time gets a process of its own."""

    def __init__(self, request: Request, spares: Spares, settings: Settings, cache: Scope) -> None:
        """`cache` is that of the request's task."""
        self._cache = cache
        self._request = request
        self._spares = spares
        self._settings = settings
        self._idle: list[ReferenceProcess] = []
        self._surveys: dict[str, Survey] = {}
        self._orders: dict[object, Order] = {}
        self._calling: Calling | None = None
        self._most_elements = settings.max_tensor_bytes // UNCUT_BYTES_PER_ELEMENT

    def describe(
        self, case: OwnCase, uploaded: Mapping[str, Array], budget: Budget | None
    ) -> tuple[Description, list[dict[str, Array]]]:
        request = self._request
        asked = {
            "uploaded": list(uploaded),
            "declared": list(request.domains),
            "overwrites": request.kernel.overwrites if request.kernel else [],
            "dtype": request.dtype,
            "dtypes": request.dtypes,
            "attrs": dict(case.attrs),
            "sizes": request.sizes if case.inputs else self._task_sizes(budget),
            "backward": request.backward,
            "threads": self._settings.threads,
        }
        described = self._cache(("describe", asked), lambda: self._describe(case, uploaded, asked))
        self._calling = described[0].calling
        return described

    def _describe(
        self, case: OwnCase, uploaded: Mapping[str, Array], asked: dict[str, Any]
    ) -> tuple[Description, list[dict[str, Array]]]:
        request = self._request
        is_whole = all(name in uploaded for name in case.inputs)
        drawn = {} if is_whole else draw(replace(case, known_steps=frozenset({Step.ROUNDING})), Trial(Kind.TYPICAL), 0)
        inputs = {name: uploaded[name] if name in uploaded else drawn[name] for name in case.inputs}
        try:
            description = self._ask(Order.of("describe", asked, inputs, {}), inputs)[0].description
        except ReferenceFaultError as error:
            free = [
                name for name in drawn if case.dtypes[name].kind in "iu" and name not in (*uploaded, *request.domains)
            ]
            hint = f"; if {free[0]} holds indices, give domains.{free[0]}.below, or upload it" if free else ""
            raise ReferenceFaultError(f"{error}{hint}", error.line, fatal=error.fatal) from None
        if description is None:
            raise ReferenceFaultError(GARBLED, fatal=True)
        if description.nbytes > (most := self._settings.max_tensor_bytes):
            problem = f"the tensors take {description.nbytes:,} bytes, and the limit is {most:,}"
            raise SpecError("shapes" if case.inputs else "sizes", problem)
        return description, [self._sample(description, number) for number in range(len(description.samples))]

    def _task_sizes(self, budget: Budget | None) -> dict[str, int]:
        limit = Budget(self._most_elements, _FLOPS_PER_ELEMENT_AT_THE_LIMIT)
        task = {"chosen": self._request.sizes, "budget": tuple(budget or limit), "limit": tuple(limit)}
        return self._cache(("sizes", task), lambda: self._ask(Order.of("sizes", task, {}, {}), {})[0].sizes)

    def _sample(self, description: Description, number: int) -> dict[str, Array]:
        wanted = {name: [each] for name, each in description.inputs.items() if name in description.samples[number]}
        results = self._ask(Order.of("sample", {"number": number}, {}, wanted), {})[1]
        return {name: values for name, (values,) in results.items()}

    def survey(self, case: OwnCase, *, thorough: bool) -> Survey:
        shapes = {name: case.shapes[name] for name in case.inputs}
        most = self._most_elements
        wanted = {
            "shapes": shapes,
            "most_elements": most,
            "thorough": thorough,
            "bounded": self._request.tolerance is None,
        }
        if (key := repr((wanted, case.attrs))) not in self._surveys:
            task = wanted | {"function": self._function(case)}
            memo = afresh if case.given else self._cache  # a task's given tensors may differ from job to job
            survey = memo(
                ("survey", task), lambda: self._ask(Order.of("survey", task, case.given, {}), case.given)[0].survey
            )
            if survey is None:
                raise ReferenceFaultError(GARBLED, fatal=True)
            # That process checks this too, but the worker's memory must not rest on its word.
            check_size([survey.uncut(name, shape) for name, shape in (shapes | survey.shapes).items()], most)
            self._surveys[key] = survey.model_copy(update={"calling": self._calling})
        return self._surveys[key]

    def check(
        self, case: OwnCase, inputs: Mapping[str, Array], outputs: Mapping[str, Array] | None
    ) -> Violation | None:
        tensors, task = {**inputs, **(outputs or {})}, {"function": self._function(case), "shapes": case.shapes}
        return self._ask(Order.of("check", task, tensors, {}), tensors)[0].violation

    def expect(
        self, case: Case, inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Expected]:
        return {name: Expected(*each) for name, each in self._evaluate(case, inputs, "expect", allowance)[1].items()}

    def values(self, case: Case, inputs: Mapping[str, Array], region: Region) -> dict[str, Array]:
        return {name: value for name, (value,) in self._evaluate(case, inputs, "values", DEFAULT)[1].items()}

    def simulate(
        self, case: Case, inputs: Mapping[str, Array], allowance: Allowance, region: Region, sample: Sample
    ) -> dict[str, Array]:
        results = self._evaluate(case, inputs, "simulate", allowance, sample)[1]
        return {name: value for name, (value,) in results.items()}

    def choices(
        self, case: Case, inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Choices]:
        return self._evaluate(case, inputs, "choices", allowance)[0].choices

    def _evaluate(
        self, case: Case, inputs: Mapping[str, Array], wanted: str, allowance: Allowance, sample: Sample | None = None
    ) -> tuple[Reply, dict[str, tuple[Array, ...]]]:
        key = (case, wanted, allowance, sample, *((inputs[name].shape, inputs[name].dtype) for name in case.inputs))
        if key not in self._orders:
            task = {"function": self._function(case), "allowance": tuple(allowance), "sample": sample and tuple(sample)}
            outputs = {
                name: [Tensor(shape=shape, dtype="float64" if is_float(case.dtypes[name]) or sample else "int64")]
                + [Tensor(shape=shape, dtype="float64")] * (wanted == "expect")
                for name, shape in _output_shapes(case, inputs).items()
            }
            self._orders[key] = Order.of(wanted, task, {name: inputs[name] for name in case.inputs}, outputs)
        return self._ask(self._orders[key], inputs)

    def _function(self, case: Case) -> dict[str, Any]:
        return {
            "calling": self._calling and self._calling.model_dump_json(),
            "declared": [vars(each) for each in case.op.inputs],
            "dtype": case.dtype.name,
            "dtypes": {name: name_of(each) for name, each in case.dtypes.items()},
            "attrs": dict(case.attrs),
        }

    @property
    def _reference(self) -> Reference:
        assert self._request.reference is not None
        return self._request.reference

    def _ask(self, order: Order, inputs: Mapping[str, Array]) -> tuple[Reply, dict[str, tuple[Array, ...]]]:
        try:
            process = self._idle.pop()
        except IndexError:
            process = self._spares.take(self._reference)
        try:
            reply = process.ask(order, inputs, max(self._request.timeout_s, _LEAST_TIMEOUT_S))
        except BaseException:
            process.close()
            raise
        results = {
            name: tuple(slot.view(process.memory).copy() for slot in slots) for name, slots in order.wanted.items()
        }
        self._idle.append(process)
        if reply.error is not None and reply.field:
            raise SpecError(reply.field, reply.error)
        if reply.error is not None:
            raise ReferenceFaultError(reply.error, reply.line)
        return reply, results

    def close(self) -> None:
        """The verdict does not wait for the processes to end."""
        self._spares.replace(self._idle)
        self._idle = []


def _output_shapes(case: Case, inputs: Mapping[str, Array]) -> dict[str, Shape]:
    """For the block that these inputs are cut to."""
    cut = {
        dim: size
        for name in case.inputs
        for dim, size in zip(case.layout[name], inputs[name].shape, strict=True)
        if isinstance(dim, Free)
    }
    return {
        name: tuple(
            cut[dim] if isinstance(dim, Free) else size
            for dim, size in zip(case.layout[name], case.shapes[name], strict=True)
        )
        for name in case.outputs
    }
