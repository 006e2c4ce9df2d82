import os
import subprocess
import sys
from importlib.metadata import entry_points

RULES = """\
def lookup(x)
[index]
round_off: x // y * y + x % y => x
truncate: x // 2 => trunc_div(x, 2)
idempotent: lookup(lookup(x)) => lookup(x)
pad: x => x + 0
"""
OTHER_PROJECT = """\
import sys

def test_nothing_heavy_was_imported():
    assert "eqsat.testing.plugin" in sys.modules
    assert not {"numpy", "z3", "hypothesis", "eqsat.ir"} & set(sys.modules)
"""


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "eqsat.testing.plugin", *arguments]
    alone = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=alone, capture_output=True, text=True).stdout


def test_installing_eqsat_registers_the_plugin():
    assert entry_points(group="pytest11")["eqsat"].value == "eqsat.testing.plugin"


def test_each_rule_of_a_named_file_is_a_test(tmp_path):
    (tmp_path / "my.rules").write_text(RULES)
    printed = run_pytest(tmp_path, "my.rules")
    assert "1 failed, 2 passed, 1 skipped, 1 warning" in printed
    assert "FAILED my.rules::truncate" in printed
    assert "x = -1: left is -1, right is 0" in printed


def test_configured_files_are_collected_and_a_mistake_has_no_traceback(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\neqsat_rules = *.rules\n")
    (tmp_path / "my.rules").write_text("[index]\nr: x + 0 => y\n")
    printed = run_pytest(tmp_path)
    assert "my.rules:2:13: rule r: y is unbound" in printed
    assert "loader.py" not in printed


def test_another_project_is_left_alone(tmp_path):
    (tmp_path / "99-usb.rules").write_text('SUBSYSTEM=="usb", MODE="0666"\n')
    (tmp_path / "test_other.py").write_text(OTHER_PROJECT)
    assert "1 passed in" in run_pytest(tmp_path)
