"""Builds a PyTorch extension as `torch.utils.cpp_extension` would, only sooner.

A source is first tried against a precompiled header, and one in CUDA by halves. If that fails, it is compiled in the
usual way, so an error is always the usual compiler's.
"""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.backends.c.text import without_comments
from app.backends.nvcc import halves, torch_files
from app.backends.nvcc.bindings import only_binds
from app.backends.nvcc.errors import first_error
from app.backends.nvcc.files import EXTENSION_HEADERS
from app.backends.nvcc.toolchain import CompilerError, Toolchain, run, undefined_symbols
from app.backends.nvcc.virtual_tensors import for_virtual_gpu
from app.backends.project import FOLDER, Project
from app.backends.runtimes.exchange import Order, Product, builder
from app.sandbox.kernel_host import KernelFaultError

_HEADERS = Path(EXTENSION_HEADERS)
_LIBRARY = "extension.so"
_AS_PYTORCH_CALLS_NVCC = (
    *(f"-D__CUDA_NO_{each}__" for each in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS")),
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
)
_USES_TORCH = re.compile(r'#\s*include\s*[<"](?:torch/(?:extension|types|torch|all)|ATen/ATen)\.h')
_USES_ALL_OF_TORCH = re.compile(r"\btorch::(?:nn|autograd|fft|special|optim|jit|data|cuda|nested|sparse)\b")
_NOT_BY_HALVES = re.compile(r"__CUDACC__|__NVCC__|\bthrust::|\bcub::Device")
_DEVICE_HALF_NEEDS = {
    "STANDARD_LIBRARY": r"\bstd\b",
    "HALF": r"half|bfloat16",
    "TORCH_TYPES": r"\b(?:torch|at|c10)::|\bC10_|CUDA_KERNEL_ASSERT",
}


class _Extension:
    def __init__(self, order: Order, texts: dict[str, str]) -> None:
        self._order, self._texts = order, texts
        self._cxx = order["cxx"]
        self.tools = Toolchain(order, "\n".join(texts.values())) if order["with_cuda"] else None
        own = Project("", {}, order["include"]).include_flags()
        stand_ins = [f"-I{_HEADERS / 'virtual'}"] if order["virtual"] else []
        self._common = [f"-DTORCH_EXTENSION_NAME={order['name']}", *own, *stand_ins, *torch_files.common_flags()]
        self._cuda_sources = [each for each in order["sources"] if each.endswith((".cu", ".cuh"))]
        self._halved = next(filter(self._may_be_halved, self._cuda_sources), None)

    def _may_be_halved(self, path: str) -> bool:
        """With more than one CUDA source, their static kernels could clash."""
        text = self._texts[path]
        return self._cuda_sources == [path] and bool(_USES_TORCH.search(text)) and not _NOT_BY_HALVES.search(text)

    def objects(self) -> list[str]:
        """Compiles the sources, and prints the log."""
        sources = self._order["sources"]
        if self._halved and (bindings := self._plain_bindings(self._halved)):
            with contextlib.suppress(CompilerError, ValueError):
                print(self._by_halves(self._halved, "0.o", f'#include "{bindings}"\n'), end="")
                return ["0.o"]
            self._halved = None
        objects = [f"{number}.o" for number in range(len(sources))]
        with ThreadPoolExecutor(2) as pool:
            print(*pool.map(self._compile, sources, objects), sep="", end="")
        return objects

    def _plain_bindings(self, cuda: str) -> str | None:
        """The only other source, if the host's half can take it in. Even an empty one would take seconds alone."""
        others = [each for each in self._order["sources"] if each != cuda]
        if len(others) != 1 or self._launching_flags() or not only_binds(self._texts[others[0]], self._texts[cuda]):
            return None
        return f"{FOLDER}/{others[0]}"

    def _compile(self, path: str, target: str) -> str:
        """The log."""
        source, is_cuda = f"{FOLDER}/{path}", path in self._cuda_sources
        with contextlib.suppress(CompilerError, ValueError):
            if path == self._halved:
                return self._by_halves(path, target)
            if _USES_TORCH.search(self._texts[path]) and not is_cuda:
                flags = self._launching_flags() if self._cuda_sources else self._order["cflags"]
                return self._with_precompiled_header(source, target, flags)
        if is_cuda:
            return self._nvcc(source, target)
        return self._host(source, target, self._order["cflags"])

    def _launching_flags(self) -> list[str]:
        """The header was precompiled with no optimisation, which code that only launches can do without."""
        return [each for each in self._order["cflags"] if not re.match("-O|-std=|-march", each)]

    def _host(self, source: str, target: str, flags: list[str]) -> str:
        cuda = self.tools.include_flags if self.tools else []
        return run(self._cxx, "-c", *torch_files.HOST_FLAGS, *flags, *self._common, *cuda, source, "-o", target)

    def _nvcc(self, source: str, target: str, *more: str) -> str:
        assert self.tools is not None
        flags = self._order["cuda_cflags"]
        standard = [] if any(each.lstrip("-").startswith("std=") for each in flags) else [torch_files.STANDARD]
        lines = ["-lineinfo"] if self.tools.is_virtual else []
        usual = [*_AS_PYTORCH_CALLS_NVCC, "--expt-relaxed-constexpr", *standard, *lines]
        return self.tools.compile(source, target, ["-x", "cu", *usual, *flags, *self._common, *more])

    def _with_precompiled_header(self, source: str, target: str, flags: list[str]) -> str:
        needs_all = any(map(_USES_ALL_OF_TORCH.search, self._texts.values()))
        light = [] if needs_all else [f"-I{_HEADERS / 'light'}"]
        return self._host(source, target, ["-include", self._order["header"], "-Wfatal-errors", *light, *flags])

    def _by_halves(self, path: str, target: str, before: str = "") -> str:
        """The host's half starts with `before`."""
        source, text = f"{FOLDER}/{path}", self._texts[path]
        if re.search(r"\b(?:PYBIND11_MODULE|py::|pybind11::)", text) and "torch/extension.h" not in text:
            raise ValueError("the precompiled header would declare what the source forgot to include")
        cut, start = halves.cut(text), f'#line 1 "{source}"\n'
        host, device = f"host_{target}", f"device_{target}"
        with ThreadPoolExecutor(1) as pool:
            host_log = pool.submit(self._host_half, source, before, start + cut.host, host)
            if cut.templates:  # only the host's object says which instances are launched
                host_log.result()
            log = self._device_half(source, start + cut.device + _instances(host, cut.templates), device)
            log = host_log.result() + log
        # Both halves have the functions that are for the host and the device.
        run(self._cxx, "-r", "-nostdlib", "-Wl,-z,muldefs", host, device, "-o", target)
        return log

    def _host_half(self, source: str, before: str, text: str, target: str) -> str:
        path = Path(f"{source}.host.cpp")
        path.write_text(f'{before}#include "{_HEADERS / "host_half.h"}"\n{text}', encoding="utf-8")
        defines = [each for each in self._order["cuda_cflags"] if each.startswith(("-D", "-U"))]
        return self._with_precompiled_header(str(path), target, ["-iquote.", *_AS_PYTORCH_CALLS_NVCC, *defines])

    def _device_half(self, source: str, text: str, target: str) -> str:
        path, code = Path(f"{source}.device.cu"), without_comments(text)
        path.write_text(text, encoding="utf-8")
        needs = [f"-DKVERIFY_{name}" for name, sign in _DEVICE_HALF_NEEDS.items() if re.search(sign, code)]
        header = ["-include", str(_HEADERS / "device_half.h"), *needs]
        return self._nvcc(str(path), target, *header, "-static-global-template-stub=false")

    def link(self, objects: list[str]) -> str:
        runtime = self.tools.runtime(objects) if self.tools else []
        libraries = torch_files.link_flags(with_cuda=bool(self.tools and not self.tools.is_virtual))
        own_first = "-Wl,-Bsymbolic-functions"  # or a CUDA build of PyTorch would lend it the real runtime
        flags = [own_first, *runtime, *libraries, *self._order["ldflags"]]
        return run(self._cxx, "-shared", *objects, "-o", _LIBRARY, *flags)


def _instances(host_object: str, templates: frozenset[str]) -> str:
    """Explicit instantiations of the kernels that it launches."""
    return "".join(
        f"\ntemplate __global__ {symbol};"
        for symbol in (undefined_symbols(host_object, demangled=True) if templates else ())
        if (name := re.match(r"void (?:\w+::)*(\w+)<", symbol)) and name[1] in templates
    )


def _read(path: Path, *, virtual: bool) -> str:
    text = path.read_text(encoding="utf-8")
    if virtual:
        path.write_text(text := for_virtual_gpu(text), encoding="utf-8")
    return text


def _lacks_a_stand_in(fault: KernelFaultError) -> bool:
    """Whether it misses a name that PyTorch's CUDA headers have, and their stand-ins don't."""
    missed = re.search(
        r"""cuda" has no member "(\w+)|'(\w+)' (?:is not a member of|in namespace) '\w+::cuda""", str(fault)
    )
    if not missed:
        return False
    name = re.compile(rf"\b{missed[1] or missed[2]}\b")

    def is_in(folder: Path) -> bool:
        return any(name.search(each.read_text(errors="replace")) for each in folder.glob("*/cuda/*.h"))

    return is_in(torch_files.folder() / "include") and not is_in(_HEADERS / "virtual")


@builder
def build(order: Order) -> Product:
    files = [each for each in Path(FOLDER).rglob("*") if each.is_file()]
    texts = {str(each.relative_to(FOLDER)): _read(each, virtual=order["virtual"]) for each in files}
    extension = _Extension(order, texts)
    try:
        print(extension.link(extension.objects()), end="")
    except CompilerError as error:
        print(error, end="")
        fault = first_error(str(error), extension.tools.absent if extension.tools else ())
        if order["virtual"] and _lacks_a_stand_in(fault):
            fault.obstacle = "the virtual GPU lacks this part of PyTorch's C++ interface to CUDA"
        raise fault from None
    return Product({}, Path(_LIBRARY).read_bytes())
