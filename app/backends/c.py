"""C and C++ through the system compiler."""

import platform
import re
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from app.backends import c_family, obstacles, sanitizers
from app.backends.base import Backend, Built, Parameter, Program, Recipe, SanitizerReport
from app.backends.devices import Device
from app.sandbox.jail import Jail, Needs
from ops.dtypes import name_of
from ops.errors import SpecError, shown

_HEADER = Path(__file__).with_name("kverify.h").read_text()
_FLAGS = ("-O2", "-fPIC", "-shared", "-pipe", "-fno-use-linker-plugin", "-fdiagnostics-color=never", "-I.")
_ALLOWED_OPTION = re.compile(
    r"-(O\w*|g\w*|w|pthread|pedantic(-errors)?|std=[\w+]+|[DU]\w.*|l[\w+.-]+|[fmW][\w+=.,-]+|-param=[\w=-]+)"
)
# These load code into the compiler, pass options on unchecked, or need a runtime that only `sanitize` sets up.
_REFUSED_OPTION = re.compile(r"-(W[alp],|fplugin|fpass-plugin|fsanitize|fmodule-mapper|mllvm)")
# Otherwise a kernel named like a C library function, such as `select`, would lose to it.
_OWN_SYMBOLS_FIRST = "-Wl,-Bsymbolic"
_CALL_FILE = "kernel.args"
_ERROR = re.compile(r"^(?P<file>[^\s:]+):(?P<line>\d+):(?:\d+:)? (?:fatal )?error: (?P<message>.*)", re.MULTILINE)


class CBackend(Backend):
    loader = "app.backends.c_loader"
    owns_errno = True
    types = c_family.STDINT | {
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
        self._compiler = compiler

    def check(self, program: Program) -> None:
        for position, option in enumerate(program.options):
            if not _ALLOWED_OPTION.fullmatch(option) or _REFUSED_OPTION.match(option):
                raise SpecError(
                    f"kernel.options[{position}]",
                    f"expected one flag that starts with -O, -f, -m, -W, -D, -U, -g, -l or -std=, got {shown(option)}; "
                    "flags that name files or load plug-ins are refused, and `sanitize` replaces -fsanitize",
                )

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        headers = '#include <math.h>\n#include "kverify.h"  // for bfloat16: KV_LOAD(x[i]), KV_STORE(out[i], value)\n\n'
        return c_family.starter(self, headers, entry, parameters, outputs)

    def recipe(self, program: Program) -> Recipe:
        flags = [*_FLAGS, *(f"-D{name}={c_family.literal(value)}" for name, value in program.defines.items())]
        if any(name_of(each.dtype) == "bfloat16" for each in program.parameters):
            flags += ["-include", "kverify.h"]
        flags += [*program.options, *(sanitizers.FLAGS if program.sanitize else ())]
        if any(option.startswith("-flto") for option in program.options):
            flags.remove("-fno-use-linker-plugin")
        source = f"{program.source}\n\n{self._call(program)}"
        return Recipe(self._identity, tuple(flags), {self._file: source, "kverify.h": _HEADER})

    def _call(self, program: Program) -> str:
        """The entry is called from C, so the compiler checks `args` against its signature and converts scalars."""
        arguments = []
        for position, parameter in enumerate(program.parameters):
            slot = f"kverify_slots[{position}]"
            if parameter.is_tensor:
                arguments.append(f"kverify_pointer{{{slot}}}" if self._cpp else slot)
            else:
                arguments.append(f"*({'double' if parameter.dtype.kind == 'f' else 'long'} *){slot}")
        if self._cpp:
            opening = (
                "struct kverify_pointer { void *kverify_to; template <class kverify_type> operator kverify_type *() "
                'const { return static_cast<kverify_type *>(kverify_to); } };\nextern "C"'
            )
        else:
            opening = '#pragma GCC diagnostic error "-Wint-conversion"'
        return (
            f'#line 1 "{_CALL_FILE}"\n#pragma GCC diagnostic ignored "-Wconversion"\n{opening}\n'
            '__attribute__((visibility("default"))) void kverify_launch(void **kverify_slots) {\n'
            # Through a volatile pointer, so that the kernel is compiled as its author's callers would see it.
            f"  {'auto' if self._cpp else '__auto_type'} volatile kverify_entry = &{program.entry};\n"
            f"  kverify_entry({', '.join(arguments)});\n}}\n"
        )

    def build(self, recipe: Recipe, jail: Jail) -> Built:
        libraries = [flag for flag in recipe.flags if flag.startswith("-l")]
        flags = [flag for flag in recipe.flags if flag not in libraries]
        with jail.scratch() as folder:
            for name, text in recipe.files.items():
                (folder / name).write_text(text, encoding="utf-8")
            command = [self._compiler, *flags, self._file, "-o", "kernel.so", _OWN_SYMBOLS_FIRST, *libraries, "-lm"]
            finished = jail.run(command, folder, self._toolchain)
            library = folder / "kernel.so"
            if finished.exit_code == 0 and library.is_file() and not library.is_symlink():
                return Built(library.read_bytes(), finished.output)
            if finished.exit_code is None:
                return obstacles.unfinished(finished, jail.timeout_s)
            log = finished.output
            return obstacles.explained(Built(None, log, *self._first_error(log), obstacle=self._missing_type(log)))

    def _missing_type(self, log: str) -> str | None:
        if "_Float16" not in log or self._has_float16:
            return None
        setting = "KVERIFY_CXX" if self._cpp else "KVERIFY_CC"
        return f"this worker's compiler, {self._identity}, lacks _Float16 (set {setting} to GCC 12, clang 15 or later)"

    def _first_error(self, log: str) -> tuple[str, int | None]:
        error = _ERROR.search(log)
        if error is None:
            return next(iter(log.strip().splitlines()), "the compiler made no library"), None
        if error["file"] == _CALL_FILE:
            problem = error["message"].replace("'kverify_entry'", "the entry")
            return f"kernel.entry and kernel.args do not fit the source: {problem}", None
        if error["file"] == self._file:
            return f"line {error['line']}: {error['message']}", int(error["line"])
        return f"{error['file']}: {error['message']}", None

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        if sanitizer and self._address_sanitizer:
            return sanitizers.needs(self._address_sanitizer, self._toolchain)
        return Needs(self._toolchain)

    def sanitizers(self, device: Device) -> Sequence[str]:
        if not self._address_sanitizer:
            raise SpecError("sanitize", "needs the compiler's runtime: libasan for GCC, or libclang-rt-dev for clang")
        return ["AddressSanitizer and UndefinedBehaviorSanitizer"]

    def sanitizer_report(self, output: str) -> SanitizerReport | None:
        return sanitizers.report(output, self._file)

    def _ask(self, option: str) -> str:
        return subprocess.run([self._compiler, option], capture_output=True, text=True, check=True).stdout.strip()

    @cached_property
    def _identity(self) -> str:
        return f"{self._ask('--version').splitlines()[0]} for {platform.machine()}"

    @cached_property
    def _has_float16(self) -> bool:
        command = [self._compiler, "-fsyntax-only", "-x", "c++" if self._cpp else "c", "-"]
        return subprocess.run(command, input=b"_Float16 half;", capture_output=True, check=False).returncode == 0

    @cached_property
    def _address_sanitizer(self) -> str | None:
        """Clang finds GCC's too, which its code can't use."""
        names = ["libasan.so"]
        if "clang" in self._identity:
            names = [f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so"]
        return next((path for each in names if Path(path := self._ask(f"-print-file-name={each}")).is_absolute()), None)

    @cached_property
    def _toolchain(self) -> tuple[str, ...]:
        """The folders of a compiler that is installed under a prefix of its own."""
        prefix = Path(self._compiler).resolve().parents[1]
        folders = [prefix / name for name in ("bin", "include", "lib", "lib64", "libexec")]
        return () if prefix == Path("/usr") else tuple(map(str, [*folders, *prefix.glob("*-linux-gnu")]))
