"""A Python source under construction, and what each of its top-level names means."""

import itertools
import keyword
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from kverify.places import Place

_NOTHING = object()


class _Block(NamedTuple):
    text: str
    origin: Place | None = None
    skipped: int = 0
    """How many of its lines come before the one from `origin`."""


class Source:
    def __init__(self, predefined: Collection[str]) -> None:
        """The service sets the `predefined` globals."""
        self._predefined = predefined
        self._imports: set[str] = set()
        self._blocks: list[_Block] = []
        self._meanings: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def text(self) -> tuple[str, dict[int, Place]]:
        """Also where its lines came from."""
        lines = sorted(self._imports, key=lambda each: ("__future__" not in each, each.startswith("from"), each))
        places: dict[int, Place] = {}
        was_long = True
        for block in self._blocks:
            own = block.text.split("\n")
            lines += ["", ""] * bool(lines and (was_long or len(own) > 1))
            was_long = len(own) > 1
            if block.origin:
                first = len(lines) + 1 + block.skipped
                places |= {first + at: Place(block.origin.file, block.origin.line + at) for at in range(len(own))}
            lines += own
        return "\n".join(lines) + "\n", places

    @property
    def folders(self) -> list[Path]:
        """Of the files that were copied from."""
        return list(dict.fromkeys(Path(each.origin.file).absolute().parent for each in self._blocks if each.origin))

    def write(self, text: str, origin: Place | None = None, skipped: int = 0) -> None:
        self._blocks.append(_Block(text, origin, skipped))

    def write_first(self, text: str) -> None:
        self._blocks.insert(0, _Block(text))

    def fresh(self, wanted: str, value: Any = _NOTHING) -> str:
        """Takes a name that nothing has yet."""
        stem = wanted if wanted.isidentifier() and not keyword.iskeyword(wanted) else "function"
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(each for each in names if each not in self._meanings and each not in self._predefined)
        self._meanings[name] = value
        self._names.setdefault(id(value), name)
        return name

    def imported(self, module: str, member: str = "", wanted: str = "") -> str:
        """The name of a module, or of one of its members."""
        value = getattr(sys.modules[module], member) if member else sys.modules.get(module, module)
        if not wanted and id(value) in self._names:
            return self._names[id(value)]
        name = self.fresh(wanted or member or module.rpartition(".")[2], value)
        alias = "" if name == (member or module) else f" as {name}"
        self._imports.add(f"from {module} import {member}{alias}" if member else f"import {module}{alias}")
        return name

    def assigned(self, wanted: str, value: Any, expression: str) -> str:
        self.write(f"{(name := self.fresh(wanted, value))} = {expression}")
        return name
