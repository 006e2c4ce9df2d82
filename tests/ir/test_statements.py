import numpy as np
import pytest

import eqsat
from eqsat.ir.interpreter.statements import execute
from eqsat.ir.text.module_parser import parse_module

ROW_SUMS = """\
def row_sums(A: float32[n, 4] @ layout((1, 0), dense=2), scale: float32):
    out = allocate(float32[n])
    for i in parallel(n):
        total = allocate(float32)
        total[()] = float32(0.0)
        for j in vector(4, lanes=4):
            term: float32 = A[i, j] * scale
            reduce_add(total[()], term)
        if total[()] > 0.0:
            out[i] = total[()]
        else:
            out[i] = float32(i)
        free(total)
    return out"""

RAMPS = """\
def ramps(A: int32[8]):
    with block:
        odd: int32[4] = A[ramp(1, 2, 4)]
        A[ramp(0, 2, 4)] = odd + broadcast(int32(10), 4)"""


@pytest.mark.parametrize("text", [ROW_SUMS, RAMPS])
def test_modules_print_as_they_were_read(text):
    assert str(parse_module(text)) == text
    assert parse_module("\ufeff" + text.replace("\n", " \r\n\r\n")) == parse_module(text)


def test_loops_buffers_and_branches_run():
    rows = np.array([[1, 2, 3, 4], [-1, 0, 0, 0]], np.float32)
    assert execute(parse_module(ROW_SUMS), rows, 2.0).tolist() == [20, 1]


def test_vector_loads_and_stores_run():
    values = np.arange(8, dtype=np.int32)
    execute(parse_module(RAMPS), values)
    assert values.tolist() == [11, 1, 13, 3, 15, 5, 17, 7]


@pytest.mark.parametrize("statement", ["A[-1] = A[0]", "A[0] = A[-1]"])
def test_subscripts_in_a_nest_do_not_wrap(statement):
    with pytest.raises(IndexError):
        execute(parse_module(f"def f(A: int8[2]):\n    {statement}"), np.zeros(2, np.int8))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("A[0] = k", "A holds float32, not index"),
        ("A[0, 1] = 1.0", "takes 1 indices"),
        ("A[q] = 1.0", "q is not defined"),
        ("k[()] = 1", "not a buffer"),
        ("k: index = 1", "already defined"),
        ("v: int8 = A[0]", "v is int8"),
        ("if k: pass", "must be a scalar bool"),
        ("break", "not inside a loop"),
        ("free(A)", "only the block that allocates"),
        ("B[0] = 1.0", "B is not defined"),
        ("import os", "unsupported statement"),
    ],
)
def test_the_verifier_names_the_line(statement, cause):
    lines = ["def f(A: float32[4], k: index):", "B = allocate(float32[2])", "free(B)", statement]
    text = "\n    ".join(lines)
    with pytest.raises(eqsat.ParseError, match=cause) as raised:
        parse_module(text)
    assert raised.value.place.line == 4


@pytest.mark.parametrize("branches", [150, 5000])
def test_statements_nested_past_the_limit_are_refused(branches):
    chain = "".join(f"    elif k < {count}: pass\n" for count in range(branches))
    with pytest.raises(eqsat.LimitError):
        parse_module(f"def f(k: index):\n    if k < 0: pass\n{chain}")
