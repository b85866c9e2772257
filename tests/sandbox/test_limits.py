"""A build or a kernel is limited as a whole, confined or not, and leaves nothing behind. The limits here are low."""

import contextlib
import os
from pathlib import Path

import pytest

from app.sandbox import scratch
from app.sandbox.confine import libc
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.main import verify
from app.worker.resources import Resources
from tests.backends.languages import relu

_MODES = {"landlock": {}, "namespaces": {"confinement": "namespaces"}, "off": {"sandbox": "off"}}
_FORKS = """import os, time
for _ in range({count}):
    if os.fork() == 0:
        held = b"x" * ({mib} << 20)
        time.sleep(20)
        os._exit(0)
time.sleep({seconds})
"""


@pytest.fixture(scope="module", params=_MODES)
def resources(request, tmp_path_factory):
    limits = {"kernel_memory": "192MiB", "scratch_size": "8MiB", **_MODES[request.param]}
    with contextlib.closing(Resources(Settings(data_dir=tmp_path_factory.mktemp("data"), **limits))) as made:
        yield made


@pytest.fixture(autouse=True)
def temporary(resources, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield tmp_path
    resources.tidy()
    resources._drop_spare()
    assert not list(tmp_path.iterdir())


def verdict_of(resources, code):
    request = relu("python")
    request["kernel"]["source"] += code
    return verify(VerifyRequest(**request), resources)[0]


def built(resources, code):
    with resources.jail.scratch() as folder:
        python = Path("/proc/self/exe").resolve()
        return resources.jail.run([str(python), "-S", "-c", code], folder, [str(python.parents[1])])


@pytest.mark.parametrize(
    ("count", "mib", "said"), [(80, 0, "more than 64 processes"), (8, 64, "KVERIFY_KERNEL_MEMORY")]
)
def test_forking_escapes_no_limit(resources, count, mib, said):
    code = _FORKS.format(count=count, mib=mib, seconds=20)
    assert said in built(resources, code).obstacle
    if not resources.jail.confinement:
        verdict = verdict_of(resources, code)
        assert (verdict.status, said in verdict.summary) == ("error", True), verdict.summary


def test_memory_that_forks_share_counts_once(resources):
    assert built(resources, 'shared = b"x" * (64 << 20)\n' + _FORKS.format(count=6, mib=0, seconds=0.2)).exit_code == 0


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("for at in range(12): open(str(at), 'wb').write(bytes(1 << 20))", "KVERIFY_SCRATCH_SIZE"),
        ("os.mkdir('in', 0o300)\nfor at in range(12): open(f'in/{at}', 'wb').write(bytes(1 << 20))", "8 MiB"),
        ("held = [tempfile.TemporaryFile() for _ in range(12)]\nfor each in held: each.write(bytes(1 << 20))", "8 MiB"),
        ("for at in range(120): open(str(at), 'x')", "more than 100 files"),
    ],
)
def test_scratch_space_has_a_total(resources, monkeypatch, code, said):
    monkeypatch.setattr("app.sandbox.limits.MOST_FILES", 100)
    code = f"import os, tempfile, time\n{code}\ntime.sleep(20)"
    assert said in built(resources, code).obstacle
    verdict = verdict_of(resources, code)
    assert (verdict.status, said in verdict.summary) == ("error", True), verdict.summary


def test_any_folder_is_removed(resources):
    code = """import os
home = os.getcwd()
os.mkdir("unlisted", 0o300), open("unlisted/file", "x"), os.mkdir("closed", 0)
for _ in range(1200): os.mkdir("deeper"), os.chdir("deeper")
os.chdir(home)
"""
    assert built(resources, code).exit_code == 0
    assert verdict_of(resources, code).status == "passed"


def test_an_ordinary_user_can_remove_it_too_and_follows_no_link(tmp_path_factory):
    root = tmp_path_factory.mktemp("user")
    root.chmod(0o777)
    if (child := os.fork()) == 0:
        try:
            os.chdir(root)
            if os.geteuid() == 0:
                os.setuid(65534)
                libc.prctl(4, 1, 0, 0, 0)  # PR_SET_DUMPABLE, as after starting a program
            for name in ("kept", "kept/inner", "gone", "gone/unlisted", "gone/unlisted/closed"):
                Path(name).mkdir({"unlisted": 0o300, "closed": 0}.get(Path(name).name, 0o700))
            Path("gone/link").symlink_to("../kept")
            scratch.remove("gone")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert [str(each.relative_to(root)) for each in sorted(root.rglob("*"))] == ["kept", "kept/inner"]
