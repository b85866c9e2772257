"""Helpers for the tests of the Python API."""

import contextlib
import os
import subprocess
import sys
from argparse import Namespace

from kverify.callables.script import Script
from tests.support import written


def remade(value, monkeypatch=None):
    """Also the source."""
    script = Script("kernel")
    name = script.name(value, "kernel")
    source, lines = script.text()
    if script.data:
        monkeypatch.setitem(sys.modules, "kverify_values", Namespace(**script.data))
    namespace = {"__name__": __name__}
    exec(compile(source, "<sent>", "exec"), namespace)
    assert "pytest" not in source and "import kverify\n" not in source
    return namespace[name], source, lines


@contextlib.contextmanager
def on_path(folder, files):
    written(folder, files)
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in [
            each for each in set(sys.modules) - before if str(folder) in str(vars(sys.modules[each]).get("__file__"))
        ]:
            del sys.modules[name]


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "kverify.pytest_plugin", "-p", "xdist.plugin", *arguments]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=180).stdout
