"""A machine whose NVIDIA driver is the stand-in."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support import ROOT, Server

_HERE = Path(__file__).parent


def driver_path(folder, version=13000, devices=1, compute_mode=0):
    """For LD_LIBRARY_PATH. A confined process may read the folders on that, so it names the virtual GPU's too."""
    folder.mkdir()
    shutil.copy(_HERE / "driver.py", folder)
    machine = {"version": version, "devices": devices, "compute_mode": compute_mode}
    (folder / "machine.json").write_text(json.dumps(machine))
    flags = ["-shared", "-fPIC", f'-DFOLDER="{folder}"', "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["cc", *flags, _HERE / "libcuda.c", "-o", folder / "libcuda.so.1"], check=True)
    return f"{folder}:{ROOT / 'app'}"


def serving(folder, *arguments, **machine):
    environment = {"LD_LIBRARY_PATH": driver_path(folder / "driver", **machine)}
    return Server(folder / "data", "--workers", "1", *arguments, env=environment)
