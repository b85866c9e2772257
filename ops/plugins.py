"""Ops that a deployment adds, as modules that use `@op`."""

import importlib
import traceback
from functools import cache

from ops.declare import catalogue
from ops.errors import SpecError


@cache
def load_plugins(modules: str) -> None:
    """The names are separated by commas. Raises `SpecError`."""
    for name in dict.fromkeys(filter(None, map(str.strip, modules.split(",")))):
        before = len(catalogue())
        try:
            importlib.import_module(name)
        except Exception as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if each.name == "<module>"]
            ours = frames and not isinstance(error, SyntaxError)
            where = f"at {frames[-1].filename}:{frames[-1].lineno}" if ours else "(is it installed, or on PYTHONPATH?)"
            problem = f"the module {name} can't be loaded {where}: {type(error).__name__}: {error}"
            raise SpecError("KVERIFY_PLUGINS", problem) from None
        if len(catalogue()) == before and not any(each.reference.__module__ == name for each in catalogue()):
            raise SpecError("KVERIFY_PLUGINS", f"the module {name} declares no op; use @op from ops.declare")
