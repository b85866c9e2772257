"""`torch.utils.cpp_extension` in a kernel's process, which can't compile: it asks the worker, and loads the answer."""

import ctypes
import importlib.util
import inspect
import json
import os
import shlex
import socket
import traceback
from collections.abc import Iterable, Mapping, Sequence
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from app.backends.project import FOLDER
from app.backends.runtimes.project_imports import place_of
from app.backends.runtimes.pytorch.inline_lines import with_lines_of
from app.backends.runtimes.reports import give_up
from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import EXTENSION, EXTENSION_PART, DeviceError
from app.sandbox.messages import MESSAGE_BYTES

# Importing it may ask for a GPU, and a driver that starts in the fork server can't be used after the fork.
with mock.patch.object(torch.cuda, "is_available", return_value=True):
    from torch.utils import cpp_extension

_ENDINGS = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp")
_WRITTEN = "kverify_written"
"""Where the build puts the files that are not among the project's."""


def install() -> None:
    """PyTorch still writes the sources of `load_inline`, with their bindings. Only its build is replaced."""
    own, root = cpp_extension._jit_compile, Path.cwd()

    def jit_compile(*arguments: Any, **named: Any) -> ModuleType | str:
        return _built(root, inspect.signature(own).bind(*arguments, **named).arguments)

    os.environ["TORCH_EXTENSIONS_DIR"] = str(root / "extensions")
    cpp_extension._jit_compile = jit_compile
    cpp_extension._check_and_build_extension_h_precompiler_headers = lambda *_, **__: None
    cpp_extension.remove_extension_h_precompiler_headers = lambda: None


def _built(root: Path, asked: Mapping[str, Any]) -> ModuleType | str:
    if asked["is_standalone"]:
        give_up(DeviceError("a kernel can't start a program, so it can't load a standalone extension"))
    path = f"/proc/self/fd/{_from_worker(_order(root, asked))}"  # it stays open, so that no other gets its path
    if not asked["is_python_module"]:
        ctypes.CDLL(path)
        return path
    loader = ExtensionFileLoader(asked["name"], path)
    spec = importlib.util.spec_from_loader(asked["name"], loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _order(root: Path, asked: Mapping[str, Any]) -> dict[str, Any]:
    def in_build(path: Path) -> str:
        own = root / FOLDER
        return str(path.relative_to(own) if path.is_relative_to(own) else _WRITTEN / path.relative_to(root))

    flags = {name: _words(asked[f"extra_{name}"]) for name in ("cflags", "cuda_cflags", "ldflags")}
    named = [each[2:] for each in (*flags["cflags"], *flags["cuda_cflags"]) if each.startswith("-I")]
    # The toolkit's and PyTorch's own folders are searched anyway.
    folders = [_found(each, root) for each in (*(asked["extra_include_paths"] or ()), *named)]
    folders = [each for each in folders if each.is_relative_to(root) and each.is_dir()]
    sources = [_found(each, root) for each in asked["sources"]]
    written = [each for each in sources if not each.is_relative_to(root / FOLDER)]
    searched = [*folders, *(each.parent for each in written), *[root / FOLDER] * (sources != written)]
    files = {each for folder in searched for each in folder.rglob("*") if each.suffix in _ENDINGS and each.is_file()}
    texts = {each: each.read_text(encoding="utf-8-sig", errors="replace") for each in sorted({*files, *sources})}
    callers = [(each.filename, each.lineno) for each in traceback.extract_stack() if place_of(each.filename, 0)]
    caller, line = callers[-1] if callers else (None, None)
    if caller:
        name, python = f"{FOLDER}/{in_build(Path(caller))}", Path(caller).read_text()
        texts |= {each: with_lines_of(name, python, texts[each]) for each in written}
    with_cuda = asked["with_cuda"] or any(each.suffix in (".cu", ".cuh") for each in sources)
    return {
        "name": asked["name"],
        "sources": [in_build(each) for each in sources],
        "files": {in_build(each): text for each, text in texts.items()},
        "include": [in_build(each) for each in folders],
        "with_cuda": with_cuda,
        "caller": caller and in_build(Path(caller)),
        "line": line,
        **flags,
    }


def _found(given: str | Path, root: Path) -> Path:
    """A relative path counts from the project's root, where its author would run it."""
    path = Path(os.path.normpath(Path(given).absolute()))
    return path if path.exists() else Path(os.path.normpath(root / FOLDER / given))


def _words(flags: Iterable[str] | None) -> Sequence[str]:
    """PyTorch hands them to a shell."""
    return shlex.split(" ".join(flags or ()))


def _from_worker(order: Mapping[str, Any]) -> int:
    """The library's descriptor. If it does not build, the worker ends this process."""
    text, size = json.dumps(order).encode(), MESSAGE_BYTES // 2
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, os.dup(CHANNEL)) as channel:
        for start in range(0, len(text), size):
            channel.send(EXTENSION_PART + text[start : start + size])
        channel.send(EXTENSION)
        _, (descriptor,), _, _ = socket.recv_fds(channel, MESSAGE_BYTES, 1)
    return descriptor
