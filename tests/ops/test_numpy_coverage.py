"""NumPy as people write it: the bounded array gives NumPy's values, and a tight bound that float32 meets."""

import numpy as np
import pytest
import scipy.special

from ops.bounds import Arithmetic, Bounded, UnboundedCallError, namespace
from ops.bounds.rules import bounded_calls
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SINGLE = Arithmetic.allowed((np.dtype("float32"),))
X, Y = np.random.default_rng(0).standard_normal((2, 6, 8)).astype(np.float32)
PRELUDE = "import numpy as np\nimport scipy.special\nfrom scipy import special\nfrom scipy.special import erf\n"

SOURCES = """
r = x.T.astype(np.float32).copy() * len(x)
r = (x @ y.T).astype(x.dtype) + x.shape[0]
r = x ** 2 + x ** 3 + abs(y) ** 0.5 + abs(y) ** -1.5 + 2 ** x + abs(x) ** y
r = x.var(axis=-1, keepdims=True) + np.std(y, axis=1, ddof=1)[:, None]
r = np.sum(a=x, axis=(0, 1), dtype=np.float32) + x.mean(dtype=np.float32) + np.prod(x, axis=0)
r = np.einsum("ik,jk->ij", x, y) + np.einsum("ii", x @ y.T)
r = np.einsum("...k,...k", x, y[:1]) + np.einsum("ij,kj,kl->i", x, y, y, optimize=True)
r = np.einsum("abc,dc->dba", x.reshape(2, 3, 8), y) * np.einsum("i,j->ji", x[0, :2], y[0, :3])
r = np.dot(x, y.T) + np.tensordot(x, y, ([1], [1])) + np.inner(x, y) + np.outer(x[:, 0], y[:, 0]) + x.dot(y[0])
r = np.clip(x, a_min=-1, a_max=None) + x.clip(max=0.3) + np.where((x > 0) & ~(y > 0), x, 0.1 * y)
r = np.pad(x / 3, ((1, 2), (0, 1)), constant_values=0.1) + np.pad(y, ((1, 2), (0, 1)), mode="reflect")
r = np.concatenate([x / 3, np.ones((6, 1)), y], axis=1)[:, ::2] + np.stack([x, y]).sum()
r = np.cumsum(x, axis=1) + np.add.accumulate(y) + np.maximum.accumulate(x / 3, axis=1) + x.cumprod(1)
r = np.sort(x / 3, axis=0) + np.take_along_axis(y, np.argsort(-x / 3, axis=1), axis=1)
r = np.lib.stride_tricks.sliding_window_view(x, (2, 3)).mean(axis=(-1, -2))
r = erf(x) + special.expit(x) + scipy.special.softmax(x, axis=1) + special.logsumexp(x) + special.ndtr(y)
r = np.linalg.norm(x, axis=1, keepdims=True) + np.logaddexp(x, y) + np.round(x, 1) + x % 0.7 + x // 0.3
r = np.zeros_like(x); r[1:, ::2] = x[1:, ::2] / 3; r[0] += y[0]; r *= 1.1
r = x / 3; r[r < 0] = 0; r[[0, 2], [1, 1]] = y[0, :2]
r = np.zeros((6, 8)); row = r[2]; row += x[0] / 3; r.T[1][:3] = y[0, :3]; r = r + row
r = x / 3; r[0] = 1; before = -r; r[:] = y / 7; r = r + before
r = x; r -= x.max(-1, keepdims=True); np.exp(r, out=r); r /= r.sum(-1, keepdims=True)
r = np.empty(6, np.float32); [r.__setitem__(i, (a * b).sum()) for i, (a, b) in enumerate(zip(x, y))]
a = x.sum(); b = a; a /= 7; r = a + b
r = np.zeros((3, 8)); np.add.at(r, np.array([0, 2, 2, 0, 0, 1]), x)
r = np.asarray(x, dtype=np.float32) * np.cos(np.arange(8) * 10000 ** (-np.arange(8) / 8))
r = np.array([x[0, 0] / 3, 0.1])
r = x[np.arange(6), (y / 3).argmax(axis=1)] + np.eye(8)[x.argmin(-1)].cumsum(1).sum(1)
r = (x * 10).astype(np.int8) / 3 + (x > 0).sum(1, keepdims=True) + np.any(x > 1, axis=0) + x.astype(np.float16)
a, b = np.split(x / 3, 2, axis=-1); r = np.tril(np.hstack([-b, a])) + np.roll(np.tile(y[:1], (6, 1)), 1, axis=1)
r = np.tan(x) + np.sinh(x) * np.cosh(y) + np.arctan2(x, y) + np.hypot(x / 3, y) + np.diff(x, axis=0).sum()
""".strip().splitlines()


def run(source, x, y):
    names = {"__builtins__": namespace.builtins(), "x": x, "y": y}
    exec(PRELUDE + source, names)
    return names["r"]


def bounded(source):
    wide = X.astype(np.float64)
    with namespace.bounding(SINGLE):
        result = run(source, Bounded.of_input(wide, SINGLE), Bounded.of_input(Y, SINGLE))
    assert (wide == X).all(), "an assignment reached the caller's input"
    return result


@pytest.mark.parametrize("source", SOURCES)
def test_values_are_numpys_and_the_bound_is_tight(source):
    result, names = bounded(source), {"x": X.copy(), "y": Y.copy()}
    exec(PRELUDE + source, names)
    assert result.shape == names["r"].shape
    assert (np.abs(names["r"] - result.value) <= result.final_error).all()
    assert 0 < result.final_error.max() < 1e-4 * np.abs(result.value).max()


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("r = np.linalg.inv(x)", "linalg.inv"),
        ("r = np.fft.fft(x)", "fft"),
        ("r = np.median(x)", "median"),
        ("r = special.gamma(x)", "gamma"),
        ("r = x.tolist()", "tolist"),
        ("r = x.sum().item()", "item"),
        ("r = float(x[0, 0])", "float"),
        ("r = x.sum(where=y > 0)", "where"),
        ("r = np.exp(x, where=y > 0)", "where"),
        ("r = np.pad(x, 1, mode='mean')", "mean"),
        ("r = np.subtract.reduce(x)", "subtract.reduce"),
        ("r = x * 1j", "complex"),
        ("r = np.identity(8); r += x[0]", "plain array"),
        ("r = np.identity(8); r[0] = x[0]", "plain array"),
        ("r = x[x / 3 * 3 > x]", "index"),
        ("r = 1 if (x / 3 * 3 > x)[0, 0] else 0", "branch"),
    ],
)
def test_anything_else_is_refused_by_name(source, named):
    with pytest.raises(UnboundedCallError, match=named):
        bounded(source)


def test_an_assignment_carries_the_bound_into_every_view_and_no_copy():
    whole = Bounded.of_input(np.zeros((2, 2)), SINGLE)
    view, copy = whole.T[1], whole.copy()
    whole[0] = Bounded([1.0, 2.0], np.array([0.1, 0.2]), SINGLE)
    negated = -whole
    assert (view.value.tolist(), view.error.tolist(), copy.margin.any()) == ([2, 0], [0.2, 0], False)
    view[:] = 0
    assert (whole.error.tolist(), negated.error.tolist()) == ([[0.1, 0], [0, 0]], [[0.1, 0.2], [0, 0]])


def test_a_place_that_a_tie_or_a_rounding_decides_is_not_judged():
    tied = Bounded.of_input(np.array([2.0, 1, 2, 5]), SINGLE)
    assert np.argsort(tied).error.tolist() == [0, np.inf, np.inf, 0]
    assert np.argsort(tied, kind="stable").error is None
    assert np.isinf(tied[(tied[:3] / 3).argmax()].error)


def test_a_narrowing_astype_must_really_round():
    narrowed = Bounded.of_input(X, SINGLE).astype(np.float16)
    assert narrowed.error is None
    assert (narrowed.value == X.astype(np.float16)).all()


@pytest.mark.parametrize(
    "name", ["tan", "arcsin", "arccos", "arctanh", "arcsinh", "sinh", "cosh", "erfc", "i0e", "i1e"]
)
def test_a_function_covers_its_operands_interval(name):
    function, centre = getattr(np, name, None) or getattr(scipy.special, name), np.linspace(-0.95, 0.95, 77)
    result = function(Bounded(centre, np.full(77, 1e-3), SINGLE))
    assert all((np.abs(function(centre + step) - result.value) <= result.error).all() for step in (-1e-3, 1e-3))


def test_the_docs_list_every_call():
    page = (ROOT / "docs/bounds.md").read_text()
    assert [name for name in bounded_calls() if f"`{name}`" not in page] == []
