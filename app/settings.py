"""What a deployment can set, as flags or as KVERIFY_* environment variables."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import BeforeValidator, ByteSize, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of a cgroup that this process is in, as a container has."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _cgroup_limit_files(root):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _cgroup_limit_files(root: Path) -> Iterator[Path]:
    try:
        memberships = (root / "proc/self/cgroup").read_text()
    except OSError:
        return
    for controller, path in re.findall(r"^\d+:(memory|):/(.*)$", memberships, re.MULTILINE):
        name = "memory.limit_in_bytes" if controller else "memory.max"  # cgroups v1 and v2
        # Up to the top, since a parent's limit holds too, and a container may see its own group there.
        for group in (Path(path), *Path(path).parents):
            yield root / "sys/fs/cgroup" / controller / group / name


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KVERIFY_", env_ignore_empty=True, validate_default=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    token: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: user_data_path("kverify"))
    # Two at least, so that one hanging kernel does not hold up every other job.
    workers: int = Field(default_factory=lambda: max(2, min(usable_cores(), 8)), ge=1)
    threads: int = Field(default_factory=usable_cores, ge=1)
    sandbox: Literal["on", "off"] = "on"
    confinement: Literal["auto", "landlock", "namespaces"] = "auto"
    """How the sandbox hides files. `auto` takes Landlock where there is one."""
    landlock_abi: int | None = Field(None, ge=1)
    """The newest version of Landlock to use, for trying what an older host would do."""
    cc: str = "cc"
    cxx: str = "c++"
    build_cache_size: ByteSize = ByteSize(1 << 30)
    reference_cache_size: ByteSize = ByteSize(4 << 30)
    """For the expected values that a task's kernels share. 0 turns that off."""
    build_timeout_s: float = Field(60, gt=0)
    max_tensor_bytes: ByteSize = Field(default_factory=lambda: ByteSize(usable_memory() // 3))
    kernel_memory: ByteSize = ByteSize(2 << 30)
    """What a compiler or a kernel may allocate, beyond twice its tensors' size."""
    scratch_size: ByteSize = ByteSize(1 << 30)
    """What one build or one kernel may keep in its temporary folder."""
    max_upload_bytes: ByteSize = ByteSize(1 << 30)
    plugins: str = ""
    """Modules that declare more ops, separated by commas."""
    max_queued: int = Field(10_000, ge=1)
    max_posts_per_minute: int = Field(60_000, ge=1)
    """For each token, at each replica."""
    idle_s: float = Field(300, gt=0)
    """How long the private service outlasts its last call."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    database_url: SecretStr | None = None
    """PostgreSQL's, which makes this one of a fleet. The settings below matter only then."""
    worker_timeout_s: float = Field(20, ge=1, le=3600)
    """A worker that is silent for this long loses its jobs."""
    drain_s: float = Field(25, ge=0, le=86400)
    """How long running jobs get after SIGTERM."""
    abandon_after_s: float = Field(3600, gt=0)
    """A job that no worker could run for this long ends as an error."""

    @property
    def build_cache_dir(self) -> Path:
        return self.data_dir / "builds"

    @property
    def reference_cache_dir(self) -> Path:
        return self.data_dir / "expected"

    @property
    def headers_dir(self) -> Path:
        return self.data_dir / "headers"

    @property
    def kernels_dir(self) -> Path:
        return self.data_dir / "kernels"

    @property
    def uploads_dir(self) -> Path:
        return self.data_dir / "uploads"

    @property
    def heartbeat_file(self) -> Path:
        return self.data_dir / "heartbeat"

    @property
    def locks_dir(self) -> Path:
        return self.data_dir / "locks"


class PrivateSettings(Settings):
    store_dir: Path
    """Within the data directory. It goes when the private service ends."""

    @property
    def uploads_dir(self) -> Path:
        return self.store_dir / "uploads"
