"""Every field of a request's `domains` is honoured in every trial, or refused."""

import itertools

import numpy as np
import pytest

from app.planning.cases import case_of
from app.schemas.request import VerifyRequest
from ops import Case, SpecError, trials
from ops.domain_checks import check_values
from ops.dtypes import EVERY
from ops.own.function import Function
from tests.support import relu

FIELDS = {
    "positive": True,
    "low": 2,
    "high": 9,
    "below": ["table", 0],
    "also": [-100, 77],
    "offsets": ["table", 0],
    "distinct": True,
    "finite": True,
    "nonzero": True,
    "integer_limit": 7,
    "scalar": True,
}
PAIRS = [{name: FIELDS[name] for name in pair} for pair in itertools.combinations(FIELDS, 2)]
AROUND_ZERO = [{name: True, "low": -3, "high": high} for name in ("positive", "nonzero") for high in (0, 0.001, 3)]
WITH_INDICES = [pair | {"below": 12} for pair in PAIRS if "below" not in pair]


def own(domain, dtype="int32", shape=(3, 5), **fields):
    """With the layout and the steps that its reference shows, so that it gets the trials of an op over rows."""
    request = relu(shape=shape, **fields) | {"op": None, "reference": {"source": "def reference(x, table): ..."}}
    request |= {"shapes": {"table": [40]}, "dtypes": {"x": dtype}, "domains": {"x": domain}}
    case = case_of(VerifyRequest.model_validate(request))
    function = Function(lambda x, table: (x * table[0]).sum(-1), case.op.inputs, case.dtype, case.dtypes, {})
    return case.with_outputs(function.survey(case.shapes, 10_000, thorough=True, bounded=True))


def drawn(case, name="x", seed=0):
    with np.errstate(all="ignore"):
        return [trials.draw(case, trial, seed)[name] for trial in trials.plan(case)]


def obeys(x, domain):
    """Written apart from the product's own check."""
    is_sentinel = np.isin(x, domain.get("also", []))
    values = x[~is_sentinel & ~np.isnan(x)]
    rules = {
        "positive": lambda _: (values > 0).all(),
        "low": lambda low: (values >= low).all(),
        "high": lambda high: (values <= high).all(),
        "below": lambda limit: ((values >= 0) & (values < (limit if isinstance(limit, int) else 40))).all(),
        "also": lambda _: True,
        "offsets": lambda _: (x[:, 0] == 0).all() and (x[:, -1] == 40).all() and (np.diff(x) >= 0).all(),
        "distinct": lambda _: all(len({*row[~out]}) == (~out).sum() for row, out in zip(x, is_sentinel, strict=True)),
        "finite": lambda _: np.isfinite(x).all(),
        "nonzero": lambda _: values.all(),
        "integer_limit": lambda limit: (np.abs(values) <= limit).all(),
        "scalar": lambda _: (np.abs(values) <= 16).all(),
    }
    return all(rules[name](value) for name, value in domain.items())


@pytest.mark.slow
@pytest.mark.parametrize("dtype", EVERY)
def test_every_pair_of_fields_is_honoured_or_refused(dtype):
    honoured = 0
    for domain in PAIRS + AROUND_ZERO + WITH_INDICES * (dtype in ("int32", "uint8")):
        try:
            case = own(domain, dtype)
        except SpecError as error:
            assert error.field.split(".")[:2] in (["domains", "x"], ["dtypes", "x"], ["shapes", "x"])
            continue
        honoured += 1
        for x in drawn(case):
            assert obeys(x.astype(float), domain), (domain, x)
            check_values(case.op.inputs[0], x, case.shapes, {}, special_values=True)
    assert honoured >= 15


def test_indices_fill_a_narrowed_range_and_meet_each_sentinel():
    every = drawn(own({"below": 12, "low": 3, "also": [-100, 77]}))
    assert set(np.concatenate(every).flat) == {*range(3, 12), -100, 77}
    assert any((x == -100).all() for x in every) and any((x == 77).all() for x in every)


@pytest.mark.parametrize("seed", range(5))
def test_offsets_have_empty_runs_at_each_place_and_one_that_holds_nearly_all(seed):
    runs = np.diff(drawn(own({"offsets": ["table", 0]}, shape=[5]), seed=seed))
    assert (runs == 0).any(0).all()
    assert [1, 1, 1, 37] in runs.tolist()


@pytest.mark.parametrize(
    ("domain", "values", "problem"),
    [
        ({"offsets": 9}, [1, 2, 3, 9], "start at 0"),
        ({"offsets": 9}, [0, 5, 3, 9], "never fall"),
        ({"offsets": 9}, [0, 2, 3, 8], "end at 9"),
        ({"offsets": 9, "distinct": True}, [0, 3, 3, 9], "twice"),
        ({"below": 9, "low": 2}, [2, 3, 1, 8], r"got 1 at \[2\]"),
        ({"below": 9, "also": [-1]}, [-1, 3, -2, 8], "or -1, got -2"),
        ({"below": 9, "also": [-1], "distinct": True}, [-1, -1, 8, 8], "twice"),
    ],
)
def test_a_tensor_outside_its_domain_is_refused(domain, values, problem):
    case = own(domain, shape=[4])
    with pytest.raises(SpecError, match=problem):
        check_values(case.op.inputs[0], np.array(values), case.shapes, {}, special_values=True)


def test_a_given_tensor_is_in_every_trial_and_rules_out_the_sizes_that_it_does_not_fit():
    request = {"op": "embedding", "shapes": {"table": [50, 8], "ids": [3]}, "domains": {"ids": {"given": True}}}
    request |= {"kernel": relu()["kernel"], "uploads": {"inputs": "0" * 64}}
    case = case_of(VerifyRequest.model_validate(request)).with_given({"ids": np.array([7, 30, 7])})
    smaller = case.resized({"table": (31, 2), "ids": (3,)})
    assert all(ids.tolist() == [7, 30, 7] for ids in drawn(case, "ids") + drawn(smaller, "ids"))
    for shapes in ({"table": (30, 2), "ids": (3,)}, {"table": (50, 2), "ids": (2,)}):
        with pytest.raises(SpecError, match="ids"):
            case.resized(shapes)


def test_an_op_of_the_catalogue_lets_only_its_indices_be_narrowed():
    def case(**domains) -> Case:
        request = {"op": "embedding", "shapes": {"table": [9, 8], "ids": [30]}, "kernel": relu()["kernel"]}
        return case_of(VerifyRequest.model_validate(request | {"domains": domains}))

    assert set(np.concatenate(drawn(case(ids={"low": 1, "high": 4}), "ids"))) == {1, 2, 3, 4}
    for domains, problem in (
        ({"table": {"low": 1}}, "takes only given"),
        ({"ids": {"given": True}}, "needs the tensor"),
    ):
        with pytest.raises(SpecError, match=problem):
            case(**domains)
