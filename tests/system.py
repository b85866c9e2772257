"""The system packages that the tests need. As a script, it prints the missing ones by their Debian names."""

import ctypes.util
import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path


def postgres_folder():
    # Debian keeps the server's programs off PATH.
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(debian, key=lambda path: float(path.parts[-3]), default=None) or shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


def _library(name):
    folders = ("/usr/lib/oclgrind", "/usr/lib", "/usr/lib64", "/usr/local/lib")
    return any(Path(each, name).exists() for each in folders)


ESSENTIAL = {
    "gcc": lambda: shutil.which("cc"),
    "g++": lambda: shutil.which("c++"),
    "python3-dev": lambda: Path(sysconfig.get_path("include"), "Python.h").exists(),
    "libseccomp2": lambda: ctypes.util.find_library("seccomp"),
}
# A test names these in its `needs` mark.
OPTIONAL = {
    "chromium": chromium,
    "clang": lambda: shutil.which("clang"),
    "curl": lambda: shutil.which("curl"),
    "libclang-rt-dev": lambda: any(Path("/usr/lib").glob("clang/*/lib/*/libclang_rt.asan*.so")),
    "oclgrind": lambda: _library("liboclgrind-rt-icd.so"),
    "pocl-opencl-icd": lambda: any(Path("/etc/OpenCL/vendors").glob("*pocl*.icd")),
    "postgresql": postgres_folder,
}


@cache
def is_present(package):
    return bool((ESSENTIAL | OPTIONAL)[package]())


if __name__ == "__main__":
    packages = ESSENTIAL if "--essential" in sys.argv else ESSENTIAL | OPTIONAL
    print(*(each for each in packages if not is_present(each)))
