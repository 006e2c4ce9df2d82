import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import eqsat
from eqsat.llvm import cached
from eqsat.llvm.host import kernel

SECOND_PROCESS = """
import sys, numpy as np, eqsat

@eqsat.script
def blur(x, out):
    for i in range(len(out)):
        out[i] = x[(2 * i + 2) // 2] + x[i % 9]

x, out = np.arange(6.0), np.zeros((2, 5))
jitted = eqsat.jit(lambda x: np.sort(-x)[0] * x + x * 0, fastmath=True)
compiled = eqsat.compile("x * 2.0 + x // 3.0", vars={"x": "float64[n]"})
blur(x, out[0])
eqsat.schedule(blur, x, out[1]).split("i", 2).compile()(x, out[1])
print(jitted(x), compiled(x=x), out, len(str(compiled)), "eqsat.egraph.extension" in sys.modules)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("EQSAT_CACHE_MB")
    return tmp_path / "cache"


def test_a_second_process_does_without_egglog(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(SECOND_PROCESS)
    command = [sys.executable, program]
    first, second = (
        subprocess.check_output(command, text=True, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first.endswith("True\n")
    assert second == first.replace("True", "False")


def test_the_key_decides():
    assert cached("a", lambda: 1) == 1
    assert cached("a", lambda: 2) == 1
    assert cached("b", lambda: 3) == 3


@pytest.mark.parametrize("part", ["eqsat.cache.fingerprint", "eqsat.llvm.host.cache.host"])
def test_another_installation_or_machine_misses(monkeypatch, part):
    cached("a", lambda: 1)
    monkeypatch.setattr(part, lambda: "other")
    assert cached("a", lambda: 2) == 2


def test_rules_and_options_are_part_of_the_key(tmp_path):
    def run(rule, text="f(x)", **options):
        path = tmp_path / "my.rules"
        path.write_text(f"def f(x) cost 9\n[index]\nrule: f(x) => {rule}\n")
        return eqsat.compile(text, rules=[path], **options)(x=5)

    assert [run("x + 1"), run("x + 2"), run("x + 1", ["f(x)"])] == [6, 7, (6,)]
    floats = {"x": "float64"}
    assert np.isnan(eqsat.compile("x * 0", vars=floats)(x=np.inf))
    assert eqsat.compile("x * 0", vars=floats, fastmath=True)(x=np.inf) == 0


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(folder, damage):
    cached("a", lambda: 1)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("a", lambda: 2) == 2
    assert cached("a", lambda: 3) == 2


def test_an_entry_under_another_name_is_not_used(folder):
    cached("a", lambda: 1)
    (first,) = folder.iterdir()
    cached("b", lambda: 2)
    (second,) = set(folder.iterdir()) - {first}
    first.replace(second)
    assert cached("b", lambda: 3) == 3


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file is in the way")
    assert [cached("a", lambda: 1), cached("a", lambda: 2)] == [1, 2]


def test_what_cannot_be_pickled_is_not_cached(folder):
    assert cached(lambda: None, lambda: 1) == 1
    assert cached("a", lambda: lambda: 2)() == 2
    assert not list(folder.glob("*"))


def test_switched_off(folder, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_MB", "0")
    assert [cached("a", lambda: 1), cached("a", lambda: 2)] == [1, 2]
    assert not folder.exists()
    monkeypatch.setenv("EQSAT_CACHE_MB", "plenty")
    with pytest.raises(eqsat.Error, match="EQSAT_CACHE_MB"):
        cached("a", lambda: 1)


def test_the_size_is_bounded_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_MB", "0.05")
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    for number in range(100):
        cached(number, lambda: os.urandom(2000))
        assert sum(entry.stat().st_size for entry in folder.glob("*.kernel")) <= 50_000
    assert len(list(folder.glob("*.kernel"))) > 15
    assert (folder / "notes.txt").exists()


def test_a_kernel_from_another_machine_is_compiled_again(monkeypatch):
    original = eqsat.compile("x + 1", vars={"x": "int8[n]"})
    # Spoil the machine code, which stands for code that this processor could not run.
    native = original._planner.latest._native
    native._build = native._build._replace(image=b"foreign")
    pickled = pickle.dumps(original)
    monkeypatch.setattr(kernel, "fingerprint", lambda: "other")
    assert pickle.loads(pickled)(x=np.arange(3, dtype="i1")).tolist() == [1, 2, 3]
