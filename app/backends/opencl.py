"""OpenCL C through pyopencl, on any platform."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from app.backends.base import Parameter, Program, Recipe, SanitizerReport
from app.backends.c.family import OPENCL_NUMBERS, directives, empty_definition
from app.backends.c.flags import essential_flags
from app.backends.devices import Device, driver_environment, probed
from app.backends.forms import Struct, within
from app.backends.hosted import HostedBackend, on_gpu, python_needs
from app.backends.project import FOLDER, in_project
from app.sandbox.jail import Needs
from ops.errors import SpecError, shown

_HEADER = Path(__file__).with_name("kverify.clh").read_text()
_INCLUDE = re.compile(r'^[ \t]*#include "kverify.h".*', re.MULTILINE)
_ALLOWED_OPTION = re.compile(r"-w|-Werror|-D\w+(=[\w.+-]+)?|-cl-[\w.=-]+|-I[^\s'\"]+|-include[^\"]+")
# Host programs often keep their kernels in files that are one C++ raw string.
_RAW_STRING_MARKS = re.compile(r'^(R"\(|\)")[ \t\r]*$', re.MULTILINE)
_PLATFORM_FILES = ("/etc/OpenCL", "/usr/share/pocl", "/sys/fs/cgroup")
_ENVIRONMENT = {
    "PYOPENCL_NO_CACHE": "1",
    # PoCL would otherwise run a linker at each launch with a new group size. A kernel's process may start nothing.
    "POCL_WORK_GROUP_SPECIALIZATION": "0",
}
_OCLGRIND_ERROR = re.compile(
    r"^(?P<message>Invalid (?P<access>read|write) of size \d+ at \w+ memory|(?P<race>\S+ data race at \w+ memory)"
    r"|Index \(\d+\) exceeds static array size.*|Work-group divergence detected.*|Invalid memory (?:load|store).*)",
    re.MULTILINE,
)


def _oclgrind() -> Path | None:
    folders = ("/usr/lib/oclgrind", "/usr/lib", "/usr/lib64", "/usr/local/lib")
    return next((path for each in folders if (path := Path(each, "liboclgrind-rt-icd.so")).exists()), None)


class OpenClBackend(HostedBackend):
    language = "opencl"
    suffix = "cl"
    loader = "app.backends.runtimes.opencl"
    distribution = "pyopencl"
    builder_runs_source = False
    types = OPENCL_NUMBERS | {"bool": "uchar", "bfloat16": "kv_bfloat16"}
    launch_fields = ("args", "grid", "block", "shared_bytes")
    argument_kinds = ("null", "scratch", "struct")
    sanitizer_slowdown = 10
    has_runtime = True

    def devices(self) -> Sequence[Device]:
        return sorted(probed("opencl"), key=lambda each: not each.is_gpu)

    def check(self, program: Program) -> None:
        for position, option in essential_flags(program.options):
            if not _ALLOWED_OPTION.fullmatch(option):
                problem = f"expected a flag that starts with -cl-, -D, -I, -include or -w, got {shown(option)}"
                raise SpecError(f"kernel.options[{position}]", problem)
        for position, form in enumerate(program.forms):
            for member in within(form.members) if isinstance(form, Struct) else ():
                is_tensor = isinstance(member, int) and program.parameters[member].is_tensor
                if is_tensor or member is None or (isinstance(member, Struct) and member.by_pointer):
                    raise SpecError(f"kernel.args[{position}]", "OpenCL allows no pointer in a struct")

    def flags(self, program: Program) -> Sequence[str]:
        return [each for _, each in essential_flags(program.options) if not each.startswith("-include")]

    def recipe(self, program: Program) -> Recipe:
        files = {path: _RAW_STRING_MARKS.sub("", text) for path, text in program.files.items()}
        return super().recipe(replace(program, source=_RAW_STRING_MARKS.sub("", program.source), files=files))

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        kernel = empty_definition(self, "__kernel ", entry, parameters, outputs, "__global ")
        return kernel | {"grid": [f"cdiv({outputs[0]}.size, 64)"], "block": [64]}

    def files(self, program: Program) -> dict[str, str]:
        """With the defines in the text, since platforms differ in how they split options."""
        source, defines = program.source.removeprefix("\ufeff"), directives(program.defines)
        header = _HEADER if _INCLUDE.search(source) else ""
        for _, option in essential_flags(program.options):
            if option.startswith("-include"):
                path = option.removeprefix("-include").removeprefix(f"{FOLDER}/")
                defines += f'#include "{path}"\n'
        return {"kernel.cl": f"typedef ushort kv_bfloat16;\n{header}{defines}#line 1\n{_INCLUDE.sub('', source)}"}

    def build_needs(self, order: Mapping[str, Any]) -> Needs:
        return self._needs(gpu=order["gpu"], simulated=order["sanitize"])

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        return self._needs(gpu=program.device.is_gpu, simulated=bool(sanitizer))

    def _needs(self, *, gpu: bool, simulated: bool) -> Needs:
        if simulated:
            simulator = {"OCL_ICD_VENDORS": str(_oclgrind()), "OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "3"}
            limits = {"OCLGRIND_GLOBAL_MEM_SIZE": str(1 << 31), "OCLGRIND_LOCAL_MEM_SIZE": str(1 << 22)}
            return python_needs(self.loader, environment=_ENVIRONMENT | simulator | limits)
        vendors = [
            path for name, path in driver_environment() if name == "OCL_ICD_VENDORS" and Path(path).is_absolute()
        ]
        needs = python_needs(self.loader, environment=_ENVIRONMENT, readable=(*_PLATFORM_FILES, *vendors))
        return on_gpu(needs) if gpu else needs

    def sanitizers(self, device: Device) -> Sequence[str]:
        if not _oclgrind():
            raise SpecError("sanitize", "needs Oclgrind: apt install oclgrind")
        return ["Oclgrind"]

    def sanitizer_report(self, output: str) -> SanitizerReport | None:
        error = _OCLGRIND_ERROR.search(output)
        if error is None:
            return None
        places = re.findall(r"At line (\d+)", output[error.end() :])
        named = re.search(r"At line \d+ .*?\bof (.*):$", output[error.end() :], re.MULTILINE)
        message, race = error["message"][0].lower() + error["message"][1:], bool(error["race"])
        if race:
            other = f", with line {places[1]}" if len(set(places[:2])) > 1 else ""
            message += f"{other} (is a barrier or an atomic missing?)"
        outside = bool(error["access"]) or message.startswith("index")
        line, file = int(places[0]) if places else None, in_project(named[1]) if named else None
        return SanitizerReport(outside, message, line, None, error["access"], race, file)
