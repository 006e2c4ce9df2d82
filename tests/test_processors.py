import os

import pytest

from eqsat import processors
from eqsat.llvm.host.runtime import thread_count


def version_one(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A process that may run on 16 processors, with control groups of the test's making."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(processors, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(processors, "_CGROUPS", tmp_path)
    for name in ("EQSAT_NUM_THREADS", "PYTHON_CPU_COUNT"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "max 100000"}, 2),
        ("4:cpu,cpuacct:/docker/1f", version_one("cpu,cpuacct", "400000"), 4),
        ("5:cpuset:/\n4:cpuacct,cpu:/job", version_one("cpu/job", "400000"), 4),
        ("4:cpu:/", version_one("cpu", "-1"), 16),
        ("nonsense", {"cpu.max": ""}, 16),
    ],
)
def test_the_default_threads_respect_a_quota(machine, membership, files, count):
    for name, text in {"membership": membership, **files}.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(text + "\n")
    assert thread_count() == count


@pytest.mark.parametrize(("told", "count"), [("3", 3), ("40", 40), ("default", 16), ("0", 16)])
def test_the_default_threads_follow_python(machine, monkeypatch, told, count):
    monkeypatch.setenv("PYTHON_CPU_COUNT", told)
    assert thread_count() == count
    monkeypatch.setenv("EQSAT_NUM_THREADS", "5")
    assert thread_count() == 5
