"""The containers' commands and environments, run natively. No image is built."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from tests.cluster import free_port
from tests.support import ROOT, eventually, relu

SECRETS = {"KVERIFY_TOKEN": "a token for this test", "POSTGRES_PASSWORD": "p@ss/word"}
SERVICES = YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"]


def stage(name):
    text = (ROOT / "Dockerfile").read_text()
    return re.search(rf"^FROM \S+ AS {name}$(.*?)(?=^FROM|\Z)", text, re.MULTILINE | re.DOTALL)[1]


def container(service):
    """Its command, its health check and its environment."""
    text = stage(SERVICES[service]["build"]["target"])
    check, command = (json.loads(each) for each in re.findall(r"CMD (\[.*\])", text))
    env = dict(pair.split("=") for line in re.findall(r"^ENV (.*)", text, re.MULTILINE) for pair in line.split())
    for name, value in SERVICES[service]["environment"].items():
        env[name] = re.sub(r"\$\{(\w+):\?.*\}", lambda found: SECRETS[found[1]], value)
    return command, check, env


def test_nothing_is_privileged_and_no_secret_has_a_default():
    assert "USER kverify" in stage("base")
    for service in SERVICES.values():
        assert not service.get("privileged")
        assert all(":?" in value for name, value in service["environment"].items() if re.search("TOKEN|PASS", name))
    assert container("gpu-worker")[:2] == container("worker")[:2]


@pytest.mark.slow
def test_the_commands_make_a_healthy_fleet(postgres, tmp_path):
    port, url = free_port(), postgres.new_database()
    here = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "KVERIFY_DATABASE_URL": url}
    here |= {"KVERIFY_HOST": "127.0.0.1", "KVERIFY_PORT": str(port), "KVERIFY_WORKERS": "1"}
    with contextlib.ExitStack() as stack:
        for service in ("api", "worker"):
            command, check, env = container(service)
            env = os.environ | env | here | {"KVERIFY_DATA_DIR": str(tmp_path / service)}
            assert subprocess.run(check, env=env, capture_output=True).returncode == 1
            process = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE))
            stack.callback(process.terminate)
            process.stdout.readline()
            eventually(lambda check=check, env=env: subprocess.run(check, env=env).returncode == 0)
        headers = {"Authorization": f"Bearer {SECRETS['KVERIFY_TOKEN']}"}
        reply = httpx.post(f"http://127.0.0.1:{port}/verify", json=relu(), headers=headers, trust_env=False, timeout=60)
        assert reply.json()["passed"]
