"""Importing a submitted Python source among its project's files, in a confined process that ends with the job."""

import importlib
import sys
import traceback
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from app.backends.project import FOLDER, Project, write_files

_OWN_PACKAGES = ("app", "ops", "kverify")
_submitted: dict[str, str | None] = {}
"""By absolute path, each file's path in its project, or None for a source."""


class _Source(MetaPathFinder, Loader):
    """A finder, since the source's own package may be the first to import it."""

    def __init__(self, name: str, path: Path, text: str, defines: Mapping[str, Any]) -> None:
        self._name, self._path, self._text, self._defines = name, path, text, defines

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        inner = [str(self._path.parent)] if self._path.stem == "__init__" else None
        spec = spec_from_file_location(name, self._path, loader=self, submodule_search_locations=inner)
        return spec if name == self._name else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._defines)
        exec(compile(self._text, self._path, "exec", dont_inherit=True), vars(module))


def lay_out(source: str, project: Project, folder: str = FOLDER) -> Path:
    """Writes the files below the working folder and puts them on the import path. Gives the source's path."""
    root = Path(folder).absolute()
    # The source too, since Numba and Triton read a function's text from its file.
    write_files(Path.cwd(), project.tree(source, folder))
    _submitted.update({str(root / path): path for path in project.files} | {str(root / project.path): None})
    own = PurePosixPath(project.path).parent
    beside = [] if _is_package(own, project) else [str(own)]
    roots = [root / each for each in (*beside, str(_import_root(project)), *project.include, ".")]
    sys.path[:0] = dict.fromkeys(map(str, roots))
    for each in roots:  # invalidating every folder's finder takes milliseconds once PyTorch is loaded
        sys.path_importer_cache.pop(str(each), None)
    for package in _OWN_PACKAGES:  # a project may well have an ops.py
        if any((each / package).is_dir() or (each / f"{package}.py").is_file() for each in roots):
            _forget(package)
    return root / project.path


def imported(source: str, project: Project, defines: Mapping[str, Any], folder: str = FOLDER) -> ModuleType:
    """Lays the project out, and runs the source as a module whose globals start with `defines`."""
    path = lay_out(source, project, folder)
    parts = PurePosixPath(project.path).relative_to(_import_root(project)).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    if parts[0] in sys.modules or any("." in each for each in parts):
        name = f"kverify_{folder}"  # such as select.py, which must not replace the library's module
        _forget(name)
    sys.meta_path.insert(0, finder := _Source(name, path, source.removeprefix("\ufeff"), defines))
    try:
        return importlib.import_module(name)
    finally:
        sys.meta_path.remove(finder)


def place_of(path: str | None, line: int | None) -> tuple[str | None, int | None] | None:
    """The file, which is None for a source, and the line. None if the path is not the submitter's."""
    return (_submitted[path], line) if path in _submitted else None


def submitted_files() -> tuple[str, dict[str, str]]:
    """The source's absolute path, and each other file's own path by how its absolute one ends."""
    source = next((path for path, name in _submitted.items() if name is None), "")
    return source, {path.lstrip("/"): name for path, name in _submitted.items() if name}


def last_place(error: BaseException) -> tuple[str | None, int | None] | None:
    """The innermost of the submitter's lines that led to an error."""
    places = [place_of(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append(place_of(error.filename, error.lineno))
    return next(filter(None, reversed(places)), None)


def _is_package(folder: PurePosixPath, project: Project) -> bool:
    return bool(folder.name) and str(folder / "__init__.py") in (project.path, *project.files)


def _import_root(project: Project) -> PurePosixPath:
    """The folder from which the source has its dotted name."""
    folders = PurePosixPath(project.path).parents
    if packages := [each for each in folders if _is_package(each, project)]:
        return packages[-1].parent
    return next(each for each in folders if str(each) in (*project.include, "."))


def _forget(package: str) -> None:
    for name in [each for each in sys.modules if each.partition(".")[0] == package]:
        del sys.modules[name]
