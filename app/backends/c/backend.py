"""C and C++ through the system compiler."""

import os
import platform
import posixpath
import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from app.backends.base import Backend, Built, Parameter, Program, Recipe, SanitizerReport
from app.backends.c import sanitizers
from app.backends.c.build import CBuild
from app.backends.c.call import CALL_FILE, EXPORTS, Caller, check_structs
from app.backends.c.family import STDINT, empty_definition, literal
from app.backends.c.flags import SOURCE_LANGUAGES, essential_flags, is_allowed, names_a_path
from app.backends.c.sources import Headers, translation_units
from app.backends.devices import Device
from app.backends.project import FOLDER
from app.sandbox.jail import Jail, Needs
from ops.dtypes import FLOAT8, name_of
from ops.errors import SpecError, shown

_HEADER = Path(__file__).with_name("kverify.h").read_text()
_FLAGS = ("-O2", "-fPIC", "-pipe", "-fno-use-linker-plugin", "-fdiagnostics-color=never")
_DROPPABLE = ("-ffunction-sections", "-fdata-sections")
_MOST_SOURCES = 500
# The call can't count on <stdint.h>.
_BUILT_IN_TYPES = {name: f"__{name.upper()}_TYPE__" for name in STDINT} | {"bool": "__UINT8_TYPE__"}


def _language_of(path: str) -> str:
    return SOURCE_LANGUAGES.get(posixpath.splitext(path)[1], "")


class CBackend(Backend):
    loader = "app.backends.runtimes.c"
    owns_errno = True
    returns_one_element = True
    launch_fields = ("args", "returns", "init", "library", "optional_files")
    argument_kinds = ("null", "scratch", "struct")
    types = STDINT | {
        "float16": "_Float16",
        "bfloat16": "kv_bfloat16",
        "float32": "float",
        "float64": "double",
        # C has no 8-bit floats, so a kernel gets their bits.
        **dict.fromkeys(["bool", "float8_e4m3fn", "float8_e5m2"], "uint8_t"),
    }

    def __init__(self, language: str, compiler: str) -> None:
        self.language = self.suffix = language
        self._cpp = language == "cpp"
        self._file = f"kernel.{language}"
        self.path = compiler

    def check(self, program: Program) -> None:
        for position, option in essential_flags(program.options):
            if not (is_allowed(option) or names_a_path(option)):
                raise SpecError(
                    f"kernel.options[{position}]",
                    "expected one flag that starts with -O, -f, -m, -W, -D, -U, -I, -g, -l or -std=, got "
                    f"{shown(option)}; flags that load plug-ins are refused, and `sanitize` replaces -fsanitize",
                )
        if (count := sum(map(bool, map(_language_of, program.files)))) > _MOST_SOURCES:
            raise SpecError("kernel.files", f"has {count:,} sources to compile, and the limit is {_MOST_SOURCES}")
        check_structs(program)
        if any(not each.is_tensor and name_of(each.dtype) in FLOAT8 for each in program.parameters):
            raise SpecError("kernel.args", f"{self.language} has no float8 scalars; pass the bits as uint8")
        if program.returns and (returned := name_of(program.parameters[-1].dtype)) in (*FLOAT8, "bfloat16"):
            raise SpecError("kernel.returns", f"{self.language} can't return {returned}; set another type in dtypes")

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        headers = '#include <math.h>\n#include "kverify.h"  // for bfloat16: KV_LOAD(x[i]), KV_STORE(out[i], value)\n\n'
        return empty_definition(self, headers, entry, parameters, outputs)

    def recipe(self, program: Program) -> Recipe:
        tree = program.project.tree(program.source)
        caller = Caller(program, self.types | _BUILT_IN_TYPES, cpp=self._cpp).text()
        main = f'#line 1 "{CALL_FILE}"\n#include "{FOLDER}/{program.path}"\n{caller}'
        files = {self._file: main, "kverify.h": _HEADER, **tree}
        own = self._flags(program, "c++" if self._cpp else "c")
        whole = Recipe(self.identity, own, files, source_path=program.path, entry=program.entry)
        parts = self._parts(program, whole) if program.files else {}
        linking = ["-shared"]
        if not self._cpp and any("c++" in each.flags for each in parts.values()):
            linking.append("-lstdc++")
        if program.sanitize and "clang" in self.identity:
            linking.append("-shared-libsan")
        # A library may call what the source defines.
        exports = {} if program.libraries else EXPORTS
        libraries = {f"{each.name}.so": each for each in program.libraries}
        return replace(whole, flags=(*own, *linking), files=files | exports, binaries=libraries, parts=parts)

    def _parts(self, program: Program, whole: Recipe) -> dict[str, Recipe]:
        """Each gets only the files that it may read, so its object is reused while others change."""
        units = translation_units({program.path: program.source, **program.files}, SOURCE_LANGUAGES)
        own = f"{FOLDER}/{program.path}"
        sources = {path: whole.files[path] for path in (self._file, *(f"{FOLDER}/{each}" for each in units))}
        others = {path: text for path, text in whole.files.items() if path not in sources}
        headers = Headers(others, sources, self._system_folders)

        def part(flags: Sequence[str], *paths: str) -> Recipe:
            files = headers.for_unit(paths, flags) | {path: whole.files[path] for path in paths}
            is_optional = paths[0].removeprefix(f"{FOLDER}/") in program.optional_files
            return replace(whole, flags=(*flags, "-c", paths[0]), files=files, is_optional=is_optional)

        flags = {each: (*self._flags(program, each), "-x", each) for each in set(map(_language_of, units))}
        parts = [part(whole.flags, self._file, own)]
        parts += [part(flags[_language_of(path)], path) for path in sources if path not in (self._file, own)]
        # Named after their sources, for the linker's messages.
        return {f"{at}-{posixpath.basename(each.flags[-1])[:200]}.o": each for at, each in enumerate(parts)}

    def _flags(self, program: Program, language: str) -> tuple[str, ...]:
        flags = [*_FLAGS, *_DROPPABLE, *(program.project.include_flags() if program.files else ()), "-I."]
        flags += [f"-D{name}={literal(value)}" for name, value in program.defines.items()]
        if not language.startswith("assembler") and any(
            name_of(each.dtype) == "bfloat16" for each in program.parameters
        ):
            flags += ["-include", "kverify.h"]
        # A project in C and C++ has a standard for each.
        flags += [
            each
            for _, each in essential_flags(program.options)
            if not each.startswith("-std=") or ("++" in each) == (language == "c++")
        ]
        if any(each.startswith("-flto") for each in flags):
            flags.remove("-fno-use-linker-plugin")
        return (*flags, *(sanitizers.FLAGS if program.sanitize else ()))

    def build(self, recipe: Recipe, jail: Jail) -> Built:
        with jail.scratch() as folder:
            built = CBuild(self.path, self.toolchain, recipe, jail, folder).run(self._file)
        return built if built.artifact else replace(built, obstacle=built.obstacle or self._missing_type(built.log))

    def _missing_type(self, log: str) -> str | None:
        if "_Float16" not in log or self._has_float16:
            return None
        setting = "KVERIFY_CXX" if self._cpp else "KVERIFY_CC"
        return f"this worker's compiler, {self.identity}, lacks _Float16 (set {setting} to GCC 12, clang 15 or later)"

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        if sanitizer and self._address_sanitizer:
            return sanitizers.needs(self._address_sanitizer, self.toolchain)
        return Needs(self.toolchain, scratch=bool(program.libraries))

    def sanitizers(self, device: Device) -> Sequence[str]:
        if not self._address_sanitizer:
            raise SpecError("sanitize", "needs the compiler's runtime: libasan for GCC, or libclang-rt-dev for clang")
        return ["AddressSanitizer and UndefinedBehaviorSanitizer"]

    def sanitizer_report(self, output: str) -> SanitizerReport | None:
        return sanitizers.report(output)

    def _ask(self, option: str) -> str:
        return subprocess.run([self.path, option], capture_output=True, text=True, check=True).stdout.strip()

    @cached_property
    def identity(self) -> str:
        return f"{self._ask('--version').splitlines()[0]} for {platform.machine()}"

    @cached_property
    def _system_folders(self) -> tuple[str, ...]:
        """Those for C++ too, if it has that language, since a project may mix the two."""
        commands = ([self.path, "-E", "-v", "-x", each, os.devnull] for each in ("c", "c++"))
        log = "".join(subprocess.run(each, capture_output=True, text=True, check=False).stderr for each in commands)
        return tuple(dict.fromkeys(re.findall(r"^ (/\S+)$", log, re.MULTILINE)))

    @cached_property
    def _has_float16(self) -> bool:
        command = [self.path, "-fsyntax-only", "-x", "c++" if self._cpp else "c", "-"]
        return subprocess.run(command, input=b"_Float16 half;", capture_output=True, check=False).returncode == 0

    @cached_property
    def _address_sanitizer(self) -> str | None:
        """Clang finds GCC's too, which its code can't use."""
        names = ["libasan.so"]
        if "clang" in self.identity:
            names = [f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so"]
        return next((path for each in names if Path(path := self._ask(f"-print-file-name={each}")).is_absolute()), None)

    @cached_property
    def toolchain(self) -> tuple[str, ...]:
        """The folders of a compiler that is installed under a prefix of its own."""
        prefix = Path(self.path).resolve().parents[1]
        folders = [prefix / name for name in ("bin", "include", "lib", "lib64", "libexec")]
        return () if prefix == Path("/usr") else tuple(map(str, [*folders, *prefix.glob("*-linux-gnu")]))
