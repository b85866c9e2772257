"""scripts/serve and the pins. A stand-in for Python notes each install; scripts/check-install makes a real one."""

import os
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

_PYTHON = """#!/bin/bash
case "$*" in
  --version) echo "Python 3.9.2" ;;
  *version_info*) [ -z "$TOO_OLD" ] ;;
  *ensurepip*) [ -z "$NO_VENV" ] ;;
  *pyseccomp*) [ -z "$NO_SECCOMP" ] ;;
  *"-m venv"*) echo venv >>"$LOG"; mkdir -p "${@: -1}/bin"; cp "$0" "${@: -1}/bin/python"
    printf '#!/bin/sh\\nprintf "%%s\\\\n" "$PWD" "$@"\\n' >"${@: -1}/bin/kverify"; chmod +x "${@: -1}/bin/kverify" ;;
  *"-m pip"*) echo "pip ${@: -1}" >>"$LOG"; [ -z "$CUT_SHORT" ] ;;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def serve(checkout, tmp_path):
    python, log = tmp_path / "python", tmp_path / "log"
    python.write_text(_PYTHON)
    python.chmod(0o755)

    def run(*arguments, **variables):
        log.write_text("")
        ours = {"KVERIFY_PYTHON": str(python), "KVERIFY_EXTRAS": "", "LOG": str(log)}
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"} | ours | variables
        env = {name: value for name, value in env.items() if value is not None}
        command = [checkout / "scripts/serve", *arguments]
        ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)
        ended.steps = log.read_text().splitlines()
        return ended

    return run


def test_it_installs_once_and_again_when_the_pins_or_the_extras_change(serve, checkout):
    assert serve().steps == ["venv", "pip ."]
    assert serve().steps == []
    with (checkout / "constraints.txt").open("a") as pins:
        pins.write("six==1.16.0\n")
    assert serve().steps == ["pip ."]
    assert serve(KVERIFY_EXTRAS="opencl,tvm").steps == ["venv", "pip .[opencl,tvm]"]


def test_the_service_gets_the_callers_folder_and_arguments(serve, tmp_path):
    assert serve("--data-dir", "my data").stdout.splitlines() == [str(tmp_path), "serve", "--data-dir", "my data"]


def test_an_install_that_was_cut_short_starts_over(serve):
    cut = serve(CUT_SHORT="1")
    assert (cut.returncode, cut.stdout) == (2, "")
    assert serve().steps == ["venv", "pip ."]


def test_a_machine_with_an_nvidia_gpu_gets_cuda_and_triton(serve, tmp_path):
    (tmp_path / "nvidia-smi").symlink_to(shutil.which("true"))
    assert serve(KVERIFY_EXTRAS=None).steps == ["venv", "pip .[cuda,torch]"]


@pytest.mark.parametrize(
    ("variables", "exit_code", "said"),
    [
        ({"TOO_OLD": "1"}, 2, "is Python 3.9.2"),
        ({"KVERIFY_PYTHON": "absent"}, 2, "absent is not found"),
        ({"NO_VENV": "1"}, 2, "apt install python3-venv"),
        ({"KVERIFY_EXTRAS": "opencl,tritn"}, 2, "got tritn"),
        ({"KVERIFY_CC": "absent"}, 0, "apt install gcc"),
        ({"NO_SECCOMP": "1"}, 0, "apt install libseccomp2"),
    ],
)
def test_what_is_missing_is_named(serve, variables, exit_code, said):
    ended = serve(**variables)
    assert ended.returncode == exit_code
    assert said in ended.stderr


def test_every_requirement_has_a_pin_that_fits_it():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [line.partition(" ;")[0].split("==") for line in lines if not line.startswith("#")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    del project["optional-dependencies"]["cuda12"]  # it can't be installed beside `cuda`
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in (each for each in map(Requirement, group) if each.name != "kverify"):
            versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
            assert versions and all(each in wanted.specifier for each in versions), f"{wanted}: run scripts/pin"
