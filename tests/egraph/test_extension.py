"""egglog's extension is loaded alone, and the package still works for whoever imports it."""

import subprocess
import sys

import pytest

OURS = """
assert str(eqsat.simplify("x // 4 * 4 + x % 4")) == "x"
"""
THEIRS = """
import egglog.bindings
assert egglog.EGraph().extract(egglog.i64(1) + 2).value == 3
"""
ALONE = "assert not [name for name in sys.modules if name.startswith('egglog')]"
SHARED = "assert egglog.bindings is eqsat.egraph.extension.bindings"


@pytest.mark.parametrize("steps", [[OURS, ALONE, THEIRS], [THEIRS, OURS]], ids=["after", "before"])
def test_a_program_may_use_egglog_too(steps):
    script = "\n".join(["import sys, eqsat", *steps, SHARED])
    subprocess.run([sys.executable, "-c", script], check=True)
