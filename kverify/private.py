"""The caller's side of the private service, which starts at the first call and ends when it has been idle.

It listens on a Unix socket in a folder that only its user can enter. The socket is named after the installation and
the settings, so a changed one meets a new service.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import socket
import stat
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import httpx

from kverify.errors import ServiceError

_INSTALLED = Path(__file__).parents[1]
# What decides a service's devices, compilers and libraries.
_SETTING = re.compile(
    r"KVERIFY_(?!SERVER$|TOKEN$|DATABASE_URL$).*|(CUDA|NVIDIA|OCL|POCL)_.*|(LD_LIBRARY_|PYTHON)?PATH|XDG_DATA_HOME|HOME"
)
_PATHS = ("KVERIFY_DATA_DIR", "PYTHONPATH")
_LONGEST_FOLDER = 70  # a socket's whole path may have 107 bytes
_LONGEST_START_S = 300


class Transport(httpx.HTTPTransport):
    """Starts the service whenever none answers."""

    def __init__(self) -> None:
        self._environment = _environment()
        self._socket = _folder() / f"{_name(self._environment)}.sock"
        super().__init__(uds=str(self._socket), verify=False)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if not _listens(self._socket):
            self._start()
        return super().handle_request(request)

    def _start(self) -> None:
        log = self._socket.with_suffix(".log")
        with _locked(self._socket.parent):
            if not _listens(self._socket):
                _spawn(self._socket, log, self._environment)
        # The socket holds this call until the service is ready, and drops it if the service ends first.
        ready = httpx.Request("GET", "http://localhost/health", extensions={"timeout": {"read": _LONGEST_START_S}})
        try:
            with contextlib.closing(super().handle_request(ready)) as reply:
                reply.read()
        except httpx.TransportError as error:
            said = log.read_text(errors="replace").strip()[-2000:] if log.exists() else ""
            raise ServiceError(f"the private service did not start: {said or error}") from None


def stop_all() -> int:
    """Gives how many were running. A service ends once its socket is gone."""
    with _locked(folder := _folder()):
        sockets = list(folder.glob("*.sock"))
        running = sum(map(_listens, sockets))
        for each in sockets:
            each.unlink(missing_ok=True)
    return running


def _folder() -> Path:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = runtime.startswith("/") and len(os.fsencode(runtime)) <= _LONGEST_FOLDER and os.access(runtime, os.W_OK)
    folder = Path(runtime, "kverify") if usable else Path(f"/tmp/kverify-{os.geteuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ServiceError(f"the private service needs a folder: {error}; set XDG_RUNTIME_DIR") from None
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise ServiceError(f"{folder} must be a folder of your own with mode 700; remove it, or set XDG_RUNTIME_DIR")
    return folder


def _environment() -> dict[str, str]:
    """For a process in another folder, which is never part of a fleet and needs no token."""
    left_out = ("KVERIFY_TOKEN", "KVERIFY_DATABASE_URL", "PYTEST_", "COVERAGE_", "COV_CORE_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
    for name in filter(environment.get, _PATHS):
        environment[name] = os.pathsep.join(str(Path(each).absolute()) for each in environment[name].split(os.pathsep))
    return environment


def _name(environment: dict[str, str]) -> str:
    settings = sorted(each for each in environment.items() if _SETTING.fullmatch(each[0]))
    plugins = [each.strip().partition(".")[0] for each in environment.get("KVERIFY_PLUGINS", "").split(",") if each]
    # A folder of packages changes whenever one of them is installed or removed.
    libraries = [Path(each) for each in sys.path if each.endswith("-packages") and Path(each).is_dir()]
    identity = (
        sys.executable,
        settings,
        [each.stat().st_mtime_ns for each in libraries],
        [_stamp(_INSTALLED / package) for package in ("app", "ops", "kverify")],
        [_stamp(path) for each in plugins if (path := _module_path(each))],
    )
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def _module_path(name: str) -> Path | None:
    if (spec := PathFinder.find_spec(name)) is None:
        return None
    return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))


@cache
def _stamp(path: Path) -> list[tuple[str, int, int]]:
    """As this process first saw it, like the modules that it has imported."""
    files = [each for each in (path, *path.rglob("*")) if "__pycache__" not in each.parts and each.is_file()]
    return [(str(each), each.stat().st_mtime_ns, each.stat().st_size) for each in sorted(files)]


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _spawn(path: Path, log: Path, environment: dict[str, str]) -> None:
    """The command forks and returns at once. It holds none of the caller's pipes, so nothing waits for it to end."""
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, log.open("wb") as output:
        listener.bind(str(path))
        listener.listen(socket.SOMAXCONN)
        subprocess.run(
            [sys.executable, "-P", "-m", "kverify", "serve", "--private", str(listener.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            cwd="/",
            env=environment,
            start_new_session=True,
            check=False,
        )
