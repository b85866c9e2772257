"""What is sent for a live function gives, in a fresh namespace, what the function gives."""

import collections
import enum
import functools
import textwrap
import threading
import typing
from argparse import Namespace
from dataclasses import dataclass

import numpy as np
import pytest

import kverify
from tests.python.sending import on_path, remade

SCALE = 3.0
X = np.array([-2.0, 0.5, 4.0])


def scaled(x, by=SCALE * 2):
    return x * SCALE + by


def doubling(function):
    @functools.wraps(function)
    def wrapper(x):
        return 2 * function(x)

    return wrapper


@doubling
def decorated(x):
    return np.maximum(x, 0)


def with_other_scale(SCALE):
    def inner(x):
        text = """a
    b"""
        return scaled(x) * SCALE + len(text)

    return inner


def from_a_factory(step):
    class Base:
        by = step
        table = tuple([SCALE * each for each in range(2)])

    class Stepping(Base):
        def __call__(self, x):
            return x + self.by

    return Stepping()


def counting():
    calls = 0

    def kernel(x):
        nonlocal calls
        calls += 0
        return x + calls

    return kernel


def even(x, n=3):
    return odd(x + 1, n - 1) if n else x


def odd(x, n):
    return even(x * 2, n - 1) if n else x


class Mode(enum.Enum):
    UP = 1


@dataclass
class Shift:
    by: float
    mode: Mode = Mode.UP
    factor = 1

    def __call__(self, x):
        return x * self.factor + self.by * self.mode.value

    def twice(self, x):
        return self(self(x))

    @staticmethod
    def plain(x):
        return -x

    @classmethod
    def made(cls, x):
        return Longer(1.0)(x)


class Longer(Shift):
    def __call__(self, x):
        return super().__call__(x) + 1


class Pair(typing.NamedTuple):
    left: int
    right: int


class Slotted:
    __slots__ = ("by", "itself")


def kernel(x):
    return x - 1


TABLE = {"f": [scaled, (np.float32(2), float("inf"))], "w": np.arange(3, dtype=np.float16)}
COUNTS = collections.defaultdict(int)
COUNTS["late"] = 4
PAIR, SLOTTED = Pair(1, 2), Slotted()
SLOTTED.by, SLOTTED.itself = 5, SLOTTED
ON_ONE_LINE = (lambda x: x + 1, lambda x: x + 2, (lambda k: lambda x: x + k)(3))
# fmt: off
SPREAD = [lambda x: (x +   # é
  SCALE), lambda é: é * 2]
# fmt: on


@pytest.mark.parametrize(
    "function",
    [
        scaled,
        decorated,
        decorated.__wrapped__,
        doubling(decorated),
        doubling(scaled),
        *ON_ONE_LINE,
        *SPREAD,
        *[lambda x, k=k: x * k for k in (2, 3)],
        with_other_scale(7),
        lambda x, a=with_other_scale(5), b=with_other_scale(6): a(x) - b(x),  # noqa: B008
        counting(),
        from_a_factory(3),
        even,
        functools.partial(scaled, by=-0.0),
        functools.partial(np.add, X),
        Shift(2.0),
        Longer(2.0).twice,
        Shift.plain,
        Shift.made,
        np.tanh,
        lambda x: x * COUNTS["late"] * PAIR.right + SLOTTED.by + kernel(x),
        lambda x: TABLE["f"][0](x) * TABLE["f"][1][0] * TABLE["w"],
    ],
)
def test_it_computes_the_same(function):
    again, source, _ = remade(function)
    np.testing.assert_array_equal(again(X), function(X), err_msg=source)


@pytest.mark.parametrize(("function", "SCALE"), [(lambda x: x * SCALE, 100)])
def test_a_lambda_in_a_decorator_does_not_see_the_tests_parameters(function, SCALE):
    assert remade(function)[0](1) == 3


def test_values_are_those_of_now(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 10.0)
    monkeypatch.setattr(Shift, "factor", 4)
    assert remade(scaled)[0](1.0) == 16.0
    assert remade(Shift(1.0))[0](1.0) == 5.0


def test_a_long_array_leaves_the_source_readable(monkeypatch):
    weights = np.linspace(0, 1, 5000).reshape(50, 100).T
    again, source, _ = remade(lambda x: x * weights, monkeypatch)
    np.testing.assert_array_equal(again(2), 2 * weights)
    assert len(source) < 400


def test_a_held_array_keeps_its_strides(monkeypatch):
    whole = np.arange(400.0).reshape(20, 20)
    held = [whole.T, whole[::-2, 3:6], np.broadcast_to(whole[0], (5, 20)), whole.astype(">f4")]
    for again, own in zip(remade(lambda: held, monkeypatch)[0](), held, strict=True):
        assert (again.strides, again.tolist()) == (own.strides, own.tolist())


def test_each_copied_line_knows_its_origin():
    _, source, lines = remade(with_other_scale(2))
    own = open(__file__, encoding="utf-8").read().split("\n")  # noqa: PTH123, SIM115
    copied = {text.strip(): lines[at] for at, text in enumerate(source.split("\n"), 1) if "* SCALE" in text}
    assert len(copied) == 2
    assert all(own[place.line - 1].strip() == text and place.file == __file__ for text, place in copied.items())


def test_decorators_use_the_running_tests_variables():
    factor = 5

    def times(by):
        return lambda function: functools.wraps(function)(lambda x: by * function(x))

    @times(factor)
    def kernel(x):
        return x + 1

    assert remade(kernel)[0](1) == 10


class TestOwnAttributes:
    secret = "hunter2"

    def method(self, x):
        return x + self.step

    def test_only_what_is_read_travels(self):
        self.step, self.lock = 2, threading.Lock()
        options = Namespace(eps=1, password="hunter2")
        for function in (lambda x: x + self.step * options.eps, self.method):
            again, source, _ = remade(function)
            assert (again(1), "hunter2" in source) == (3, False)


def test_what_has_no_parts_is_made_again_by_its_statement():
    lock = threading.Lock()

    def kernel(x):
        with lock:
            return x

    again, source, _ = remade(kernel)
    assert (again(4), "lock = threading.Lock()" in source) == (4, True)


def test_what_cannot_travel_is_named():
    locks = [threading.Lock()]
    with pytest.raises(kverify.RequestError, match=r"kernel: can't send a _thread\.lock: make it inside"):
        kverify.prepare(lambda x: locks and x, op="relu", shape=[3])
    with pytest.raises(kverify.RequestError, match="its source can't be read"):
        kverify.prepare(eval("lambda x: x"), op="relu", shape=[3])


def test_the_same_call_gives_the_same_readable_request():
    def request():
        return kverify.prepare(lambda x, out: np.copyto(out, scaled(x)), reference=decorated, inputs=X)

    first, second = request(), request()
    assert (first.spec, first.uploads) == (second.spec, second.uploads)
    assert first.spec["kernel"]["source"] == textwrap.dedent("""\
        import numpy as np


        SCALE = 3.0


        def scaled(x, by=6.0):
            return x * SCALE + by


        kernel_ = lambda x, out: np.copyto(out, scaled(x))
        """)


def test_a_module_is_sent_whole_with_its_imports_and_its_changed_settings(tmp_path, monkeypatch):
    files = {
        "rows/__init__.py": "",
        "rows/relu.py": "from .limits import LOW\nTOP = 9\ndef relu(x, out):\n    out[...] = x.clip(LOW, TOP)\n",
        "rows/limits.py": "LOW = 0\nFAST = False\nif LOW == 0:\n    FAST = True\n",
        "rows/unused.py": "",
    }
    with on_path(tmp_path, files):
        from rows import relu

        monkeypatch.setattr(relu, "TOP", 6)
        kernel = kverify.prepare(relu.relu, op="relu", shape=[3]).spec["kernel"]
    assert list(kernel["files"]) == ["rows/__init__.py", "rows/limits.py", "rows/relu.py"]
    assert ("relu_2.TOP = 6" in kernel["source"], "FAST" in kernel["source"]) == (True, False)


def test_every_form_of_a_changed_constant_is_set_again(tmp_path):
    own = """from . import LOW as FLOOR, KEPT
SIGN, TILE = -1, (4, 1 << 4)
CAP: int = 2**10
ON = 1
class Rows:
    BY = -0.5
    ready = False
    def prepare(cls): cls.ready = True
def relu(x, out): pass
"""
    files = {
        "rows/__init__.py": "from .limits import LOW, KEPT",
        "rows/limits.py": "LOW = 0\nKEPT = -3",
        "rows/a.py": own,
    }
    with on_path(tmp_path, files):
        from rows import a

        def set_again():
            source = kverify.prepare(a.relu, op="relu", shape=[3]).spec["kernel"]["source"]
            return {line for line in source.splitlines() if " = " in line}

        a.Rows.prepare(a.Rows)
        assert set_again() == set()
        changes = {"FLOOR": 1, "SIGN": 1, "TILE": (8,), "CAP": None, "ON": True}
        vars(a).update(changes)
        a.Rows.BY = 2.0
        assert set_again() == {"a.Rows.BY = 2.0", *(f"a.{name} = {value}" for name, value in changes.items())}


def test_an_installed_package_is_sent_unless_it_would_not_work_in_part(tmp_path):
    files = {"pure/__init__.py": "import helper, tables\ndef f(x, out): pass", "helper.py": ""}
    files |= {"tables/__init__.py": "", "tables/sizes.json": "{}"}
    with on_path(tmp_path / "site-packages", files):
        import pure

        assert list(kverify.prepare(pure.f, op="relu").spec["kernel"]["files"]) == ["helper.py", "pure/__init__.py"]


def test_strides_that_do_not_travel_are_noted():
    square = np.ones((3, 3))
    assert not kverify.prepare(scaled, op="relu", inputs={"x": square}).notes
    assert "contiguous copies of x" in kverify.prepare(scaled, op="relu", inputs={"x": square.T}).notes[0]
