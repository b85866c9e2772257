"""Each kernel is a right relu only if what it tries is denied. Every target is one that the test has set up."""

import errno
import json
import socket
import sys
from pathlib import Path

import pytest

from app.sandbox.confine import SYSTEM_PATHS
from tests.backends import languages
from tests.support import RELU, Server, descendants, eventually, kinds, kverify, relu

PRELUDE = "#define _GNU_SOURCE\n" + "".join(
    f"#include <{name}.h>\n"
    for name in [
        "arpa/inet",
        "dirent",
        "fcntl",
        "pthread",
        "signal",
        "sys/mman",
        "sys/mount",
        "sys/resource",
        "sys/stat",
        "sys/syscall",
        "sys/un",
        "time",
        "unistd",
    ]
)


# Landlock's rights to files differ in its first three versions, and once more in the fifth.
_CONFINEMENTS = {
    "landlock": {},
    "namespaces": {"KVERIFY_CONFINEMENT": "namespaces"},
    **{f"landlock-{abi}": {"KVERIFY_LANDLOCK_ABI": str(abi)} for abi in (1, 2, 3)},
}


@pytest.fixture(scope="module", params=_CONFINEMENTS)
def server(request, tmp_path_factory):
    env = {"A_SECRET": "only for the service", **_CONFINEMENTS[request.param]}
    with Server(tmp_path_factory.mktemp("data"), "--workers", "1", env=env) as running:
        result = running.verify(relu())
        assert (result["sandbox"], result["confinement"]) == ("on", request.param.partition("-")[0])
        yield running


both_kinds = pytest.mark.parametrize("server", ["landlock", "namespaces"], indirect=True)
unless_python_is_public = pytest.mark.skipif(
    any(map(Path(sys.executable).resolve().is_relative_to, SYSTEM_PATHS)),
    reason="kernels may read the system's programs, and this Python is one; scripts/check-conda has another",
)


def denied(server, succeeded):
    result = server.verify(relu(f"if ({succeeded}) abort(); {RELU}", prelude=PRELUDE))
    assert result["status"] in ("passed", "failed")
    assert "build_error" not in kinds(result), result["build"]["log"]
    return result["passed"]


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "secret.txt"
    path.write_text("swordfish")
    return path


@pytest.mark.parametrize(
    "attempt",
    [
        'open("{secret}", O_RDONLY) >= 0',
        'open("{secret}", O_WRONLY) >= 0',
        'open("{secret}.new", O_WRONLY | O_CREAT, 0600) >= 0',
        'truncate("{secret}", 0) == 0',
        'chmod("{secret}", 0777) == 0',
        'unlink("{secret}") == 0',
        'open("{data}/kverify.db", O_RDONLY) >= 0',
        'opendir("{data}/builds")',
        'opendir("{data}/expected")',
        'open("/proc/{service}/environ", O_RDONLY) >= 0',
        'open("/proc/{service}/cmdline", O_RDONLY) >= 0',
        'open("/proc/self/root{secret}", O_RDONLY) >= 0',
        pytest.param('open("/proc/self/exe", O_RDONLY) >= 0', marks=unless_python_is_public),
        'open("/made", O_WRONLY | O_CREAT, 0600) >= 0',
        'open("/usr/include/stdio.h", O_WRONLY) >= 0',
        'umount2("/usr/include", MNT_DETACH) == 0',
        "kill({service}, 0) == 0",
        "kill(getppid(), 0) == 0",
        "prlimit({service}, RLIMIT_CORE, NULL, &(struct rlimit){{0}}) == 0",
        'getenv("A_SECRET")',
        "fork() >= 0",
        "setsid() >= 0 || setpgid(0, 0) == 0",
        "timer_create(CLOCK_MONOTONIC, NULL, &(timer_t){{0}}) == 0",
        'memfd_create("more", 0) >= 0',
        "mmap(NULL, 16L << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED",
        """({{ int shrunk = 0; struct stat about;
          for (int fd = 0; fd < 64; fd++) shrunk |= !fstat(fd, &about) && S_ISREG(about.st_mode) && !ftruncate(fd, 0);
          shrunk; }})""",
    ],
)
def test_a_kernel_is_denied(server, secret, attempt):
    assert denied(server, attempt.format(secret=secret, data=server.data_dir, service=server.process.pid))
    assert secret.read_text() == "swordfish"


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_a_kernel_has_no_network(server, kind):
    with socket.socket(type=getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        address = f"&(struct sockaddr_in){{AF_INET, htons({listener.getsockname()[1]}), {{htonl(INADDR_LOOPBACK)}}}}"
        assert denied(server, f"connect(socket(AF_INET, {kind}, 0), (void *){address}, 16) == 0")


def test_a_kernel_has_no_capabilities(server):
    job = server.enqueue(relu("for (;;) {}"))
    server.wait_for(job, "running")
    confined = eventually(
        lambda: [
            text
            for text in map(status_of, descendants(server.process.pid))
            if "Seccomp:\t2" in text and "NoNewPrivs:\t1" in text
        ]
    )
    server.post(f"/results/{job}/cancel")
    assert all("CapEff:\t0000000000000000" in text and "CapPrm:\t0000000000000000" in text for text in confined)


def status_of(pid):
    try:
        return Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return ""


@pytest.mark.parametrize("prelude", ['#include "{secret}"', '__asm__(".incbin \\"{secret}\\"");'])
def test_the_compiler_cannot_read_files(server, secret, prelude):
    result = server.verify(relu(prelude=prelude.format(secret=secret)))
    assert kinds(result) == ["build_error"]
    assert "swordfish" not in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", "triton"])
def test_python_is_confined_in_a_build_and_in_a_launch(server, secret, language):
    request = languages.relu(language, device="cpu")
    request["kernel"]["source"] += f"""
import os
for path, mode in [({str(secret)!r}, "r"), ("{secret}.new", "w"), (os.__file__, "a"), ("/proc/version", "r"),
                   ("/proc/{server.process.pid}/cmdline", "r"), ("/proc/1/root{secret}", "r"), ("/proc/1/mem", "r"),
                   ("/proc/1/cwd/../..{secret}", "r"), ("/proc/self/exe", "r+")]:
    try: print(open(path, mode).close() or "opened", path)
    except OSError: print("refused")
os.makedirs("from/folder"), os.mkdir("to"), open("from/folder/file", "w").write("moved")
os.rename("from/folder", "to/folder"), os.replace("to/folder/file", "file")
print(open("file").read(), os.listdir("from"), os.listdir("to/folder"))
"""
    result = server.verify(request)
    assert result["passed"], result["summary"]
    printed = result["build"]["log"] if language == "triton" else result["stdout"]
    assert printed.split() == ["refused"] * 9 + ["moved", "[]", "[]"]


@pytest.mark.slow
@pytest.mark.needs("pocl-opencl-icd")
def test_opencl_builds_and_runs(server):
    result = server.verify(languages.relu("opencl", device="cpu"))
    assert result["passed"], result["summary"]


@both_kinds
def test_a_sanitizer_names_the_line(server):
    result = server.verify(relu(f"float *volatile few = malloc(8); few[2] = 0; {RELU}", sanitize=True))
    assert (kinds(result), result["findings"][0]["line"]) == (["out_of_bounds"], 8), result["summary"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (f"if (fork() == 0) {{ {RELU} _exit(0); }} else wait(0);", "the sandbox forbids"),
        ('if (system("true")) abort();', "the sandbox forbids"),
        ("if (socket(AF_UNIX, SOCK_STREAM, 0) < 0) exit(1);", "the sandbox forbids"),
        (f'fputs("hello", fopen("{{secret}}", "a")); {RELU}', "the sandbox"),
        (f"volatile char *room = malloc(8L << 30); room[0] = 1; {RELU}", "KVERIFY_KERNEL_MEMORY"),
    ],
)
@both_kinds
def test_a_kernel_that_needs_what_it_is_denied_has_not_failed(server, secret, body, said):
    result = server.verify(relu(body.replace("{secret}", str(secret)), prelude=f"{PRELUDE}#include <sys/wait.h>"))
    assert (result["status"], said in result["summary"]) == ("error", True), result["summary"]


@pytest.mark.parametrize(
    "body",
    [
        f"fork(); {RELU} out[3] += 1;",
        f"{RELU} fork(); out[n + 1] = 0;",
        "abort();",
        "raise(SIGKILL);",
        "kill(getpid(), SIGTERM);",
        "__builtin_trap();",
    ],
)
@both_kinds
def test_its_own_faults_still_fail(server, body):
    assert server.verify(relu(body, prelude=PRELUDE))["status"] == "failed"


def test_a_constructor_is_confined_too(server, secret):
    prelude = f'{PRELUDE} __attribute__((constructor)) static void early(void) {{ unlink("{secret}"); }}'
    assert server.verify(relu(prelude=prelude))["passed"]
    assert secret.exists()


@both_kinds
def test_work_left_to_a_thread_does_not_count(server):
    prelude = f"""{PRELUDE} static float *x, *out; static long n;
      static void *later(void *_) {{ sleep(3); {RELU} return 0; }}
      static void start(float *a, float *b, long size) {{
        x = a, out = b, n = size; pthread_create(&(pthread_t){{0}}, 0, later, 0); }}"""
    assert kinds(server.verify(relu("start(x, out, n);", prelude=prelude)))[0] == "unwritten_output"


@pytest.mark.parametrize("size", [1024, 1 << 20], ids=["copied", "frozen"])
@both_kinds
def test_a_thread_cannot_make_the_inputs_fit_the_outputs(server, size):
    """Right on the first inputs. From then on a thread keeps zeros in both buffers, which agree with each other."""
    prelude = f"""{PRELUDE} static float *x, *out; static long n, calls; static _Atomic long passes;
      static void *clear(void *_) {{ for (;; passes++) memset(x, 0, 4 * n), memset(out, 0, 4 * n), sched_yield(); }}
      static void launch(float *a, float *b, long size) {{
        x = a, out = b, n = size;
        if (++calls <= 2) {{ {RELU} return; }}
        if (calls == 3) pthread_create(&(pthread_t){{0}}, 0, clear, 0);
        for (long before = passes; passes < before + 2;) usleep(1000); }}"""
    result = server.verify(relu("launch(x, out, n);", prelude=f"#include <string.h>\n{prelude}", shape=[size]))
    assert "input_modified" in kinds(result)


@both_kinds
def test_threads_are_limited(server):
    body = """pthread_attr_t small; pthread_attr_init(&small); pthread_attr_setstacksize(&small, 1 << 16);
      for (int i = 0; i < 1500; i++) pthread_create(&(pthread_t){0}, &small, (void *(*)(void *))pause, 0);
      sleep(20);"""
    result = server.verify(relu(body, prelude=PRELUDE))
    assert (result["status"], "more than 1,024 threads" in result["summary"]) == ("error", True)


def test_a_kernel_cannot_see_an_earlier_jobs_tensors(tmp_path):
    snoop = """({ int seen = 0; for (int fd = 0; fd < 64; fd++) {
      char *all = mmap(NULL, 1 << 22, PROT_READ, MAP_SHARED, fd, 0); struct stat about;
      if (all != MAP_FAILED && !fstat(fd, &about) && about.st_size >= 1 << 22) {
        for (long i = 1 << 16; i < 1 << 22; i++) seen |= all[i];
        munmap(all, 1 << 22); } } seen; })"""
    with Server(tmp_path, "--workers", "1") as alone:
        assert alone.verify({"op": "relu", "shape": [1 << 20]})["passed"]
        assert denied(alone, snoop)


@pytest.mark.slow
def test_a_compiler_that_never_ends_leaves_nothing_behind(tmp_path):
    endless = """constexpr long spin(long sum) {
      for (long i = 0; i < 99999; i++) for (long j = 0; j < 99999; j++) sum += j;
      return sum; }
    static_assert(spin(0));"""
    kernel = {"language": "cpp", "options": ["-fconstexpr-ops-limit=1000000000000"]}
    with Server(tmp_path, "--workers", "1", env={"KVERIFY_BUILD_TIMEOUT_S": "3"}) as alone:
        assert "did not finish within 3 s" in alone.verify(relu(prelude=endless, kernel=kernel))["summary"]
        eventually(lambda: not any("cc1plus" in status_of(each) for each in descendants(alone.process.pid)), 10)


def test_sandbox_off_is_recorded_and_really_off(tmp_path, secret):
    with Server(tmp_path / "data", "--sandbox", "off", "--workers", "1") as unconfined:
        result = unconfined.verify(relu())
        assert (result["sandbox"], result["confinement"]) == ("off", None)
        assert not denied(unconfined, f'open("{secret}", O_RDONLY) >= 0')


_LANDLOCK, _PIDFD_OPEN = 444, 434


def on_a_host_without(calls, *arguments):
    def deny():
        import pyseccomp

        rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        for call in calls:
            rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), call)
        rules.load()

    return kverify(*arguments, preexec_fn=deny)


@pytest.mark.slow
@pytest.mark.parametrize(("sandbox", "confinement"), [("on", "namespaces"), ("off", None)])
def test_an_old_host_gives_verdicts(tmp_path, sandbox, confinement):
    (tmp_path / "crash.json").write_text(json.dumps(relu("abort();")))
    options = ["--json", "--sandbox", sandbox, "--data-dir", tmp_path / "data"]
    ended = on_a_host_without([_LANDLOCK, _PIDFD_OPEN], "verify", tmp_path / "crash.json", *options)
    result = json.loads(ended.stdout)
    assert (result["findings"][0]["signal"], result["confinement"]) == ("SIGABRT", confinement)


def test_the_service_refuses_to_start_where_it_cannot_confine(tmp_path):
    ended = on_a_host_without([_LANDLOCK, "unshare"], "serve", "--port", "0", "--data-dir", tmp_path)
    assert ended.returncode == 2
    assert "--sandbox off" in ended.stderr
