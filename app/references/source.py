"""A reference's source and files, in its confined process."""

import contextlib
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from ops.bounds import namespace
from ops.errors import ReferenceFaultError
from ops.own.task_file import with_sizes

FILE = "reference.py"


class _StandInLoader(SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__builtins__"] = namespace.builtins()
        super().exec_module(module)


@dataclass(frozen=True)
class Source:
    language: str
    text: str
    entry: str
    files: Mapping[str, str]
    check: str | None = None

    def lay_out(self) -> None:
        """Once, in the working directory."""
        if not self.files and self.language == "python":
            return
        root = Path.cwd()
        # TorchScript reads a function's source from its file.
        for path, text in {**self.files, FILE: self.text}.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(text)
        sys.path.insert(0, str(root))

        def finder(folder: str) -> FileFinder:
            if not Path(folder).is_relative_to(root):
                raise ImportError
            return FileFinder(folder, (_StandInLoader, [".py"]))

        if self.language == "python":
            sys.path_hooks.insert(0, finder)

    def run(self, sizes: Mapping[str, int]) -> types.ModuleType:
        module = sys.modules["reference"] = types.ModuleType("reference")
        module.__file__ = str(Path(FILE).absolute())
        if self.language == "python":
            vars(module)["__builtins__"] = namespace.builtins()
        else:
            from ops.own.invocation import seed_all

            seed_all(0)
        with self._in_place_of_ours():
            exec(compile(with_sizes(self.text, sizes), FILE, "exec"), vars(module))
        return module

    @contextlib.contextmanager
    def _in_place_of_ours(self) -> Iterator[None]:
        """A project may have an `ops` or an `app` of its own. This process needs the service's again afterwards."""
        own = {"ops", "app"} & {path.partition("/")[0].removesuffix(".py") for path in self.files}

        def taken_out() -> dict[str, types.ModuleType]:
            loaded = list(sys.modules) if own else []
            return {name: sys.modules.pop(name) for name in loaded if name.partition(".")[0] in own}

        ours = taken_out()
        try:
            yield
        finally:
            taken_out()
            sys.modules.update(ours)

    def forget_files(self) -> None:
        """The next `run` imports them anew."""
        root = Path.cwd()
        for path in self.files:
            name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            if getattr(sys.modules.get(name), "__file__", None) == str(root / path):
                del sys.modules[name]

    def line_of(self, error: BaseException) -> int | None:
        return next((line for path, line in reversed(_places(error)) if path == FILE), None)

    def place_in_files(self, error: BaseException) -> str | None:
        """Such as `lib/rows.py line 3`."""
        return next((f"{path} line {line}" for path, line in reversed(_places(error)) if path in self.files), None)


def _places(error: BaseException) -> list[tuple[str, int | None]]:
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    return [(path.removeprefix(f"{Path.cwd()}/"), line) for path, line in places]


def function_in(module: types.ModuleType, name: str, field: str = "entry") -> Any:
    if not callable(function := getattr(module, name, None)):
        raise ReferenceFaultError(f"the source defines no function {name}; name one in reference.{field}")
    return function


def one_line(text: str) -> str:
    return " ".join(text[:1000].encode(errors="replace").decode().replace("\0", "").split())
