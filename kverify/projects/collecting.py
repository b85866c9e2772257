"""From a path, or a Python text, to the fields of a kernel or a reference."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kverify import languages
from kverify.errors import RequestError
from kverify.projects.c_files import SOURCES, Includes, add_needed_sources
from kverify.projects.compile_commands import Command, Database
from kverify.projects.disk import Texts, absolute, content_of, folders_above, is_file
from kverify.projects.python_files import Imports, package_root, with_absolute_imports

_LOCAL_FIELDS = ("file", "files", "include", "compile_commands")


@dataclass
class Collected:
    fields: dict[str, Any]
    origins: dict[str | None, Path] = field(default_factory=dict)
    """Where each of `files` came from, and under None the source."""
    uploads: list[tuple[str, tuple[str, bytes]]] = field(default_factory=list)


def is_library(name: str) -> bool:
    return bool(re.search(r"\.so(\.\d+)*$", name))


def from_file(
    path: Path, holder: str, given: Mapping[str, Any], request: Mapping[str, Any], base: Path = Path()
) -> Collected:
    """`given` are the other fields. Their `files`, `include` and `compile_commands` are paths from `base`.

    Where `files` holds texts instead, nothing is added to them.
    """
    if "source" in given:
        raise RequestError(f"{holder}.source", "is given twice, in the spec and as a file")
    if is_library(path.name):
        if holder != "kernel":
            raise RequestError(
                f"{holder}.file", f"expected a source; only the kernel can be a library, as {path.name} is"
            )
        return Collected(_others(given), uploads=[("library", (path.name, content_of(path, "kernel.file")))])
    collected = _collected(absolute(path), holder, given, base)
    collected.fields = languages.with_language(holder, path.suffix, collected.fields, request)
    return collected


def _collected(source: Path, holder: str, given: Mapping[str, Any], base: Path) -> Collected:
    texts = Texts(holder)
    if isinstance(given.get("files"), Mapping):
        return Collected({name: given[name] for name in given if name != "file"} | {"source": texts[source]})
    language = str(given.get("language") or languages.BY_SUFFIX.get(source.suffix.lower(), "c")).strip().lower()
    if holder == "reference" or language in languages.IN_PYTHON:
        root = package_root(source)
        above = [each / inner for each in folders_above(source) for inner in ("", "src")]
        imports = Imports(texts, [root, *_folders(given, holder, base), *above])
        name = source.relative_to(root).as_posix()
        imports.follow(texts[source], name, [source.parent])
        return _python(imports, texts, texts[source], given, base, (name, source))
    return _c_family(source, {"c++": "cpp", "cu": "cuda"}.get(language, language), texts, given, base)


def from_python(text: str, holder: str, given: Mapping[str, Any], folders: Sequence[Path] = ()) -> Collected:
    """For a text that has no file. It imports what this process would, and names files in `folders`."""
    if isinstance(given.get("files"), Mapping):
        return Collected({**given, "source": text})
    texts = Texts(holder)
    imports = Imports(texts, _folders(given, holder, Path()))
    imports.follow(text, "", folders)
    return _python(imports, texts, text, given, Path(), None, folders)


def _python(
    imports: Imports,
    texts: Texts,
    text: str,
    given: Mapping[str, Any],
    base: Path,
    own: tuple[str, Path] | None,
    folders: Sequence[Path] = (),
) -> Collected:
    for path in _more_files(given, texts.field, base):
        beside = (path.relative_to(each).as_posix() for each in folders if path.is_relative_to(each))
        name = imports.name_of(path) or next(beside, path.name)
        imports.files[name] = path
        if path.suffix == ".py":
            imports.follow(texts[path], name, [path.parent])
    fields, files = _others(given) | {"source": text}, dict(sorted(imports.files.items()))
    if own and texts.field == "reference":  # it always lies in the root
        fields["source"] = with_absolute_imports(text, own[0])
    elif own:
        files.pop(own[0], None)
        fields |= {"path": own[0]} if files else {}
    elif "kernel.py" in files and texts.field != "reference":
        fields.setdefault("path", "kverify_source.py")
    if files:
        fields["files"] = {name: texts[path] for name, path in files.items()}
    return Collected(fields, dict([*files.items(), *([(None, own[1])] if own else [])]))


def _c_family(source: Path, language: str, texts: Texts, given: Mapping[str, Any], base: Path) -> Collected:
    holder, named = texts.field, given.get("compile_commands")
    where = f"{holder}.compile_commands"
    if not isinstance(named, str | os.PathLike | bool | None):
        raise RequestError(where, f"expected a path, or false for none, got {named!r}")
    database = None if named is False else Database(source, None if named in (None, True) else base / named, where)
    command = database.command(language) if database else Command()
    fields = _others(given)
    # What is wrong with the given ones, the service says.
    if command.defines and isinstance(defines := fields.get("defines") or {}, dict):
        fields["defines"] = command.defines | defines
    if command.options and isinstance(options := fields.get("options") or [], list):
        fields["options"] = [*command.options, *options]
    macros = fields["defines"] if isinstance(fields.get("defines"), dict) else {}
    includes = Includes(texts, source, [*_folders(given, holder, base), *command.folders], macros)
    includes.follow([source, *command.forced, *_more_files(given, holder, base)])
    named_count = len(includes.files)
    if language != "opencl":
        called = f"{given['entry']} {given.get('init') or ''}" if given.get("entry") else ""
        add_needed_sources(includes, texts, called, database.sources if database else [])
    if len(includes.files) == 1:
        return Collected(fields | {"source": texts[source]}, {None: source})
    root = Path(os.path.commonpath([*(each.parent for each in includes.files), *includes.folders, *includes.passed]))
    names = {path: path.relative_to(root).as_posix() for path in (*includes.files, *includes.folders)}
    for path in [each for each in includes.files if each.suffix in SOURCES] if command.forced else ():
        forced = "".join(f'#include "{os.path.relpath(each, path.parent)}"\n' for each in command.forced)
        texts[path] = f"{forced}#line 1\n{texts[path]}"
    fields |= {
        "source": texts[source],
        "path": names[source],
        "files": {names[each]: texts[each] for each in sorted(includes.files[1:])},
    }
    # They were found by a guess, and may be for another system or need flags of their own.
    guessed = [names[each] for each in includes.files[named_count:] if each.suffix in SOURCES]
    if guessed and language in ("c", "cpp"):
        fields["optional_files"] = guessed
    if includes.folders:
        fields["include"] = [names[each] for each in includes.folders]
    return Collected(fields, {None: source, **{names[each]: each for each in includes.files[1:]}})


def _others(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in _LOCAL_FIELDS}


def _paths(given: Mapping[str, Any], name: str, holder: str) -> list[str]:
    paths = given.get(name) or []
    if not isinstance(paths, list | tuple) or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise RequestError(f"{holder}.{name}", f"expected a list of paths, got {paths!r:.80}")
    return [os.fspath(each).replace("\\", "/") for each in paths]


def _folders(given: Mapping[str, Any], holder: str, base: Path) -> list[Path]:
    folders = [absolute(base / each) for each in _paths(given, "include", holder)]
    for folder in folders:
        if not folder.is_dir():
            raise RequestError(f"{holder}.include", f"{folder} is no folder")
    return folders


def _more_files(given: Mapping[str, Any], holder: str, base: Path) -> list[Path]:
    return [path for each in _paths(given, "files", holder) for path in matching(each, base, f"{holder}.files")]


def matching(pattern: str, base: Path, where: str) -> list[Path]:
    """The file with this name, or else those that its wildcards match."""
    if is_file(base / pattern):
        return [absolute(base / pattern)]
    found = [base / each for each in sorted(glob.glob(pattern, root_dir=base, recursive=True))]  # noqa: PTH207
    if not (files := [absolute(each) for each in found if is_file(each)]):
        raise RequestError(where, f"no file matches {base / pattern}")
    return files
