import os
import resource
import subprocess
import sys

import joblib
import pytest

from o2o.runs.provenance import provenance
from o2o.system import resources
from o2o.system.resources import usable_cores, usable_memory

MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    for name in ("O2O_CORES", "SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(("cap", "cores"), [("", 8), ("2", 2), (" 4,2", 4), ("64", 8), ("0", 8), ("all", 8)])
def test_omp_num_threads_caps_the_cores_of_a_cpu_run_only(eight_cores, monkeypatch, cap, cores):
    monkeypatch.setenv("OMP_NUM_THREADS", cap)
    assert (usable_cores(), usable_cores(on_gpu=True), provenance()["cores"]) == (cores, 8, 8)


@pytest.mark.parametrize("name", ["O2O_CORES", "SLURM_CPUS_PER_TASK"])
def test_a_jobs_share_caps_a_gpu_run_too(eight_cores, monkeypatch, name):
    monkeypatch.setenv(name, "3")
    assert (usable_cores(), usable_cores(on_gpu=True), provenance()["cores"]) == (3, 3, 3)


def test_a_containers_quota_counts_on_a_large_host(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("1600000 100000\n")
    quota, real_open, exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists
    with monkeypatch.context() as host:
        host.setattr(os, "cpu_count", lambda: 192)
        host.setattr(os, "sched_getaffinity", lambda _: range(192), raising=False)
        host.setattr(os.path, "exists", lambda path: path == quota or exists(path))
        host.setattr("builtins.open", lambda p, *a: real_open(tmp_path / "cpu.max" if p == quota else p, *a))
        cores = usable_cores(on_gpu=True)
    assert cores == 16


@pytest.mark.parametrize(
    ("own", "files", "limit"),
    [
        ("0::/", {"memory.max": "5000"}, 5000),  # Docker
        ("0::/", {"memory.max": "max"}, MACHINE),
        ("0::/job/step", {"job/memory.max": "7000", "job/step/memory.max": "max"}, 7000),  # SLURM
        ("4:memory:/docker/abc\n3:cpu:/", {"memory/memory.limit_in_bytes": "6000"}, 6000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, MACHINE),
    ],
)
def test_memory_is_the_lowest_limit_around_the_process(tmp_path, monkeypatch, own, files, limit):
    for name, text in {**files, "own": own}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    assert usable_memory() == limit


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's size")
def test_what_a_process_takes_is_no_longer_spare():
    script = f"""
import mmap, resource
from o2o.system.resources import spare_address_space, spare_files
resource.setrlimit({resource.RLIMIT_AS}, (2**32, 2**32))
resource.setrlimit({resource.RLIMIT_NOFILE}, (100, 100))
addresses, files = spare_address_space(), spare_files()
held = mmap.mmap(-1, 2**30), [open("/dev/null") for _ in range(7)]
print(round((addresses - spare_address_space()) / 2**30, 2), files - spare_files(), 90 < files < 100)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.0 7 True\n"
