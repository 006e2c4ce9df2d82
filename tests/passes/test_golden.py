"""Each case in golden/ has a pipeline, a module, and what the pipeline makes of it.

# ==== what the case shows
# passes: simplify
def f(...): ...
# ----
def f(...): ...
"""

from pathlib import Path

import pytest

from eqsat.ir.text.module_parser import parse_module
from eqsat.passes import PassManager


def cases():
    for path in sorted(Path(__file__).with_name("golden").glob("*.ir")):
        for case in path.read_text(encoding="utf-8").split("# ==== ")[1:]:
            title, passes, modules = case.split("\n", 2)
            given, expected = (part.strip() for part in modules.split("# ----\n"))
            pipeline = passes.removeprefix("# passes: ")
            yield pytest.param(pipeline, given, expected, id=f"{path.stem}: {title}")


@pytest.mark.parametrize(("pipeline", "given", "expected"), list(cases()))
def test_golden(pipeline, given, expected):
    result = PassManager(verify_each=True).run(pipeline, parse_module(given))
    assert str(result) == (given if expected == "# unchanged" else expected)
    assert str(parse_module(str(result))) == str(result)
