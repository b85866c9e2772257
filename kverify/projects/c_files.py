"""The headers that a C-family source includes, and the sources that its entry needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from kverify.errors import RequestError
from kverify.projects import c_symbols
from kverify.projects.c_text import COMMENT_OR_STRING
from kverify.projects.disk import Texts, absolute, folders_above, is_file, read

SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".cl", ".clh", ".inc", ".inl", ".ipp", ".tpp", ".tcc", ".def")
SUFFIXES = (*SOURCES, *_HEADERS)

_COMMENT_OR_NAME = re.compile(rf"<[\w./-]++>|{COMMENT_OR_STRING.pattern}", re.DOTALL)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*("[^"\n]+"|<[^>\n]+>|\b\w+)', re.MULTILINE)
_HEADER_MACRO = re.compile(r'^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+("[^"\n]+"|<[^>\n]+>)', re.MULTILINE)
_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*(include[ \t]*["<]|ifndef \w+\s*$|pragma once)', re.MULTILINE)
_SYSTEM = re.compile(
    r"/usr/(local/)?(include|lib|cuda)|/opt/(rocm|cuda|nvidia)|.*/(site|dist)-packages/(torch|nvidia)/"
)


class Includes:
    """Follows every `#include`, whatever `#if` it is under. What is not found is left to the compiler."""

    def __init__(self, texts: Texts, source: Path, folders: Sequence[Path], defines: Mapping[str, object]) -> None:
        self._texts = texts
        self._named = [each for each in folders if not _SYSTEM.match(f"{each.as_posix()}/")]
        above = folders_above(source)
        self._guessed = [each / inner for each in above for inner in ("", "include", "src")]
        self._macros = {name: {str(value)} for name, value in defines.items()}
        self._used: set[Path] = set()
        self._known: set[Path] = set()
        self.files: list[Path] = []
        self.passed: list[Path] = []
        """The folders that an include's `..` goes through."""

    def __contains__(self, path: Path) -> bool:
        return path in self._known

    @property
    def folders(self) -> list[Path]:
        """Those in which something was found, in the order of the search."""
        return [each for each in dict.fromkeys([*self._named, *self._guessed]) if each in self._used]

    def follow(self, paths: Iterable[Path]) -> None:
        """Adds the files, and all that they include."""
        done = len(self.files)
        for path in paths:
            self._add(path)
        computed = []
        while done < len(self.files):
            path, done = self.files[done], done + 1
            code = _COMMENT_OR_NAME.sub(lambda found: " " if found[0][0] == "/" else found[0], self._texts[path])
            for macro, header in _HEADER_MACRO.findall(code):
                self._macros.setdefault(macro, set()).add(header)
            wanted = [(path, each) for each in _INCLUDE.findall(code)]
            computed += [each for each in wanted if each[1][0] not in '"<']
            wanted += [(by, header) for by, macro in computed for header in sorted(self._macros.get(macro, ()))]
            for by, header in wanted:
                if (found := self._find(by, header)) and found not in self:
                    self._check(found, by, header)
                    self._add(found)

    def _add(self, path: Path) -> None:
        if path not in self:
            self._known.add(path)
            self.files.append(path)

    def _find(self, by: Path, header: str) -> Path | None:
        name, quoted = header[1:-1].replace("\\", "/"), header.startswith('"')
        if not header.startswith(('"', "<")) or Path(name).is_absolute():
            return None
        if quoted and (beside := self._within(by.parent, name)):
            return beside
        # A guess must not put a project's own math.h in place of the system's.
        guesses = [each for each in self._guessed if quoted or each.name == "include" or "/" in name]
        for folder in (*self._named, *(() if name.startswith("..") else guesses)):
            if found := self._within(folder, name):
                self._used.add(folder)
                return found
        return None

    def _within(self, folder: Path, name: str) -> Path | None:
        if not is_file(folder / name):
            return None
        self.passed += [absolute(folder / each) for each in Path(name).parents if each.name == ".."]
        return absolute(folder / name)

    def _check(self, path: Path, by: Path, header: str) -> None:
        """A generated kernel could ask for a key file, and have the compiler print it."""
        real = path.resolve()
        is_bare = not real.suffix and real == path and header[0] == "<" and "/." not in f"/{header[1:]}"
        # Eigen/Core has no ending, but neither has deploy/id_rsa.
        is_bare_header = is_bare and _DIRECTIVE.search(read(path, f"{self._texts.field}.files"))
        if real.suffix.lower() not in SUFFIXES and not is_bare_header:
            problem = f"{by.name} includes {real}, which is not named like a source or a header"
            raise RequestError(f"{self._texts.field}.files", f"{problem}; to send it, name it in `files` or --file")


def add_needed_sources(includes: Includes, texts: Texts, entry: str, listed: Sequence[Path]) -> None:
    """Those that are named like a header, and define what the entry leads to. `listed` are the build's sources."""
    start = c_symbols.names_in(entry)
    if not any(start & c_symbols.symbols_of(texts[each]).uses.keys() for each in includes.files):
        start |= c_symbols.names_in(texts[includes.files[0]])
    by_stem = defaultdict(list)
    for each in listed:
        by_stem[each.stem].append(each)
    reach, done = c_symbols.Reach(start), 0
    exports = cache(lambda path: c_symbols.symbols_of(read(path, texts.field)).exported)
    candidates: dict[Path, None] = {}
    while fresh := includes.files[done:]:
        done = len(includes.files)
        for path in fresh:
            reach.add(texts[path])
            candidates |= dict.fromkeys(_namesakes(path, includes.files[0], by_stem[path.stem]))
        candidates = {each: None for each in candidates if each not in includes}
        includes.follow(islice((each for each in candidates if reach.missing & exports(each)), 1))


def _namesakes(header: Path, source: Path, listed: Sequence[Path]) -> list[Path]:
    if header.suffix in SOURCES:
        return []
    folders = dict.fromkeys((header.parent, source.parent, header.parent.parent / "src"))
    near = filter(is_file, (folder / f"{header.stem}{suffix}" for folder in folders for suffix in SOURCES))
    return [each for each in (*near, *listed) if each.resolve().suffix in SOURCES]
