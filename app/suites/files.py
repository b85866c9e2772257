"""Reading suite files and the sources that they name."""

import contextlib
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from app.schemas.reading import read_spec, source_text
from app.suites.expansion import SOURCE_HOLDERS, Fields, SuiteCase, digest, expand, typed
from ops.errors import SpecError, shown


class SuiteFileError(Exception):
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
        suite.cases = [sources.gathered(case) for case in expand(fields, suite.name)]
        suite.sources = sources.texts
    except SpecError as error:
        raise suite.error(error.field, error.message) from None
    return suite


class _Sources:
    def __init__(self, folder: Path, embedded: Fields) -> None:
        self._folder = folder
        self._embedded = embedded
        self._keys: dict[str, str] = {}
        self.texts: dict[str, str] = {}

    def gathered(self, case: SuiteCase) -> SuiteCase:
        request = dict(case.request)
        for holder in SOURCE_HOLDERS:
            fields, where = request.get(holder), f"{case.origin}.{holder}."
            if not isinstance(fields, dict):
                continue
            if file := typed(fields, "file", str, where):
                request[holder] = fields | {"file": self._key_of_file(file, f"{where}file")}
            elif source := typed(fields, "source", str, where):
                if re.fullmatch(r"[\w./\\-]+\.\w+", source):
                    raise SpecError(f"{where}source", f"is the source's text; for a path, write `file: {source}`")
                others = {name: value for name, value in fields.items() if name != "source"}
                request[holder] = others | {"file": self._keep(source, "")}
        return replace(case, request=request)

    def _key_of_file(self, file: str, field: str) -> str:
        if file not in self._keys:
            path = self._folder / file.replace("\\", "/")
            try:
                content = typed(self._embedded, file, str, "files.") or path.read_bytes()
            except (OSError, ValueError) as error:
                reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
                raise SpecError(field, f"can't read {path}: {reason}") from None
            # The same text, whichever line ends a checkout has given the file.
            text = content if isinstance(content, str) else re.sub(r"\r\n?", "\n", source_text(content, field))
            self._keys[file] = self._keep(text, path.suffix)
        return self._keys[file]

    def _keep(self, text: str, suffix: str) -> str:
        key = digest(text)[:16] + suffix
        self.texts[key] = text
        return key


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
