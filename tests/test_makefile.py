"""Which build of torch `make` installs. Stand-ins note each command, and install nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="there is no make")


def nvidia_smi(driver, *capabilities):
    """Drivers before 510 do not know `compute_cap`, which no `capabilities` stands for."""
    unknown = "echo 'Field compute_cap is not a valid field to query.'; exit 2"
    listed = f"printf '%s\\n' {' '.join(capabilities)}" if capabilities else unknown
    return f'case "$1" in *driver_version) echo {driver};; *compute_cap) {listed};; esac'


def make_torch(folder, **scripts):
    """The exit code, and the commands that named torch."""
    note = f'echo "$(basename "$0") $*" >> "{folder}/commands"'
    (folder / "bin").mkdir()
    for name, script in {"uname": "echo Linux", "pip": note, "uv": note, **scripts}.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    done = subprocess.run(
        ["make", "-f", Path(__file__).parents[1] / "Makefile", "PYTHON=true", "VENV=.", ".torch"],
        cwd=folder,
        env={"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
    )
    return done.returncode, [line for line in (folder / "commands").read_text().splitlines() if "==" in line]


@pytest.mark.parametrize(
    ("script", "system", "build"),
    [
        (nvidia_smi("580.65.06", "7.5"), "Linux", "default"),
        (nvidia_smi("590.44.01", "12.0", "9.0"), "Linux", "default"),
        (nvidia_smi("580.65.06", "[N/A]"), "Linux", "default"),
        (nvidia_smi("575.57.08", "9.0"), "Linux", "cu126"),
        (nvidia_smi("580.65.06", "7.0"), "Linux", "cu126"),
        (nvidia_smi("580.65.06", "8.6", "6.1"), "Linux", "cu126"),
        (nvidia_smi("470.256.02"), "Linux", "cu126"),
        ("exit 9", "Linux", "cpu"),
        ("exit 9", "Darwin", "default"),
    ],
)
def test_torch_is_built_for_the_driver_and_the_oldest_card(tmp_path, script, system, build):
    code, commands = make_torch(tmp_path, **{"nvidia-smi": script, "uname": f"echo {system}"})
    version = commands[-1].removeprefix("pip install -q torch==")
    first = {
        "default": f"pip install -q torch=={version}",
        "cpu": f"pip install -q torch=={version}+cpu",
        "cu126": f"--reinstall-package torch torch=={version} --torch-backend cu126",
    }
    assert code == 0 and commands[0].endswith(first[build]), commands


def test_the_default_build_does_not_stand_in_for_one_that_the_gpu_needs(tmp_path):
    code, commands = make_torch(tmp_path, **{"nvidia-smi": nvidia_smi("550.54.15", "8.0"), "uv": "exit 1"})
    assert code and not commands and not (tmp_path / ".torch").exists()
