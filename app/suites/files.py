"""Reading suite files and the sources that they name."""

import base64
import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from app.schemas.limits import check_source
from app.schemas.reading import read_spec
from app.suites.expansion import SOURCE_HOLDERS, Fields, SuiteCase, digest, expand, merged, typed
from kverify.errors import Error, RequestError
from kverify.projects.collecting import from_file, is_library, matching
from ops.errors import SpecError, shown


class SuiteFileError(Error):
    """The message starts with the file and the position."""


@dataclass
class SuiteFile:
    path: Path
    name: str = ""
    labels: Fields = field(default_factory=dict)
    fail_fast: bool = False
    cases: list[SuiteCase] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    """By each case's `file`, so that a source which many cases share is posted once."""

    def sources_of(self, case: SuiteCase) -> dict[str, str]:
        holders = [fields for holder in SOURCE_HOLDERS if isinstance(fields := case.request.get(holder), dict)]
        files = [
            each for fields in holders if isinstance(fields.get("files"), dict) for each in fields["files"].values()
        ]
        keys = [each.get("file") for each in (*holders, *files) if isinstance(each, dict)]
        return {key: self.sources[key] for key in keys if isinstance(key, str) and key in self.sources}

    def error(self, field: str, message: str) -> SuiteFileError:
        return SuiteFileError(f"{self.path}{_position(self.path, field)}: {field}: {message}")


def read_suite(path: Path) -> SuiteFile:
    suite = SuiteFile(path)
    try:
        fields = _parsed(path)
        suite.name = typed(fields, "name", str, "") or path.stem
        suite.labels = typed(fields, "labels", dict, "")
        suite.fail_fast = fields.get("fail_fast", False)
        if not isinstance(suite.fail_fast, bool):
            raise SpecError("fail_fast", f"expected true or false, got {shown(suite.fail_fast)}")
        sources = _Sources(path.parent, typed(fields, "files", dict, ""))
        suite.cases = [each for case in expand(fields, suite.name) for each in sources.gathered(case)]
        suite.sources = sources.texts
    except SpecError as error:
        raise suite.error(error.field, error.message) from None
    return suite


class _Sources:
    def __init__(self, folder: Path, embedded: Fields) -> None:
        self._folder = folder
        self._embedded = embedded
        self._projects: dict[str, Fields] = {}
        self.texts: dict[str, str] = {}

    def gathered(self, case: SuiteCase) -> Iterator[SuiteCase]:
        """One for each kernel that a wildcard matches."""
        try:
            for each in self._matching(case):
                request = dict(each.request)
                for holder in SOURCE_HOLDERS:
                    if isinstance(request.get(holder), dict):
                        request[holder] = self._by_keys(holder, request)
                yield replace(each, request=request)
        except (RequestError, SpecError) as error:
            raise SpecError(f"{case.origin}.{error.field}", error.message) from None

    def _matching(self, case: SuiteCase) -> Iterator[SuiteCase]:
        kernel = case.request.get("kernel")
        pattern = typed(kernel, "file", str, "kernel.").replace("\\", "/") if isinstance(kernel, dict) else ""
        if "*" not in pattern or pattern in self._embedded:
            yield case
            return
        for path in matching(pattern, self._folder, "kernel.file"):
            file = Path(os.path.relpath(path, self._folder)).as_posix()
            words = [each for each in case.name.split(" ") if "*" not in each]
            yield replace(case, name=" ".join([*words, file]), request=merged(case.request, {"kernel": {"file": file}}))

    def _by_keys(self, holder: str, request: Fields) -> Fields:
        """With a key in place of each text."""
        fields = request[holder]
        file, source = (typed(fields, name, str, f"{holder}.") for name in ("file", "source"))
        if embedded := file and typed(self._embedded, file, str, "files."):
            fields, suffix = fields | {"source": embedded}, Path(file).suffix
        elif file:
            fields, suffix = self._collected(file.replace("\\", "/"), holder, request), Path(file).suffix
            suffix = ".so" if is_library(file) else suffix
        elif re.fullmatch(r"[\w./\\-]+\.\w+", source):
            raise SpecError(f"{holder}.source", f"is the source's text; for a path, write `file: {source}`")
        elif source:
            fields, suffix = {"language": "python" if holder == "reference" else "c"} | fields, ""
        else:
            return dict(fields)
        keyed = {name: value for name, value in fields.items() if name != "source"}
        if isinstance(files := fields.get("files"), dict):
            keyed["files"] = {
                path: {"file": self._keep(text, "")} if isinstance(text, str) else text for path, text in files.items()
            }
        return keyed | {"file": self._keep(fields["source"], suffix)}

    def _collected(self, file: str, holder: str, request: Fields) -> Fields:
        """Once for all the cases of a matrix."""
        reference = request.get("reference") if holder != "reference" else None
        key = repr(
            (holder, request[holder], request.get("op"), isinstance(reference, dict) and reference.get("language"))
        )
        if key not in self._projects:
            collected = from_file(self._folder / file, holder, request[holder], request, self._folder)
            for _, (_, library) in collected.uploads:
                collected.fields["source"] = base64.b64encode(library).decode()
            check_source(collected.fields["source"], f"{holder}.file")
            self._projects[key] = collected.fields
        return self._projects[key]

    def _keep(self, text: str, suffix: str) -> str:
        key = _key_of(text) + suffix
        self.texts[key] = text
        return key


@lru_cache(maxsize=4096)
def _key_of(text: str) -> str:
    return digest(text)[:16]


def _parsed(path: Path) -> Fields:
    if path.suffix.lower() == ".json":
        return read_spec(path.read_bytes(), "suite")
    from ruamel.yaml.error import YAMLError

    from app.suites.yaml_text import YamlSuite

    try:
        suite = YamlSuite(path.read_bytes())
        return read_spec(suite.json(), "suite", as_text=suite.as_text)
    except SpecError:
        raise
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        position = f":{mark.line + 1}:{mark.column + 1}" if mark else ""
        raise SuiteFileError(f"{path}{position}: is not valid YAML: {getattr(error, 'problem', error)}") from None


def _position(path: Path, field: str) -> str:
    """The line and column of a field such as `cases[3].shape`, or of as much of that path as the file spells out."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    position = ""
    with contextlib.suppress(YAMLError, LookupError, TypeError, RecursionError):
        node: Any = YAML(typ="safe", pure=True).compose(path.read_bytes().replace(b"\t", b" "))
        for part in re.findall(r"[^.\[\]]+", field):
            if node is None or node.id == "scalar":
                break
            if node.id == "sequence":
                start = node = node.value[int(part) if part.isdigit() else len(node.value)]
            else:
                start, node = {key.value: (key, value) for key, value in node.value}[part]
            position = f":{start.start_mark.line + 1}:{start.start_mark.column + 1}"
    return position
