"""Modules that are long, deep or explosive go through the passes, and keep their meaning."""

import numpy as np
import pytest

import eqsat
from eqsat.ir.interpreter.statements import execute
from eqsat.ir.statements import Function, If, Module, Return, block
from eqsat.passes import PassManager, default_pipeline, parse_module
from eqsat.passes.call_graph import CallGraph

BOUNDLESS = "unroll{max-trips=2000000000 max-array-trips=2000000000 max-size=99999999999}"


def function(head, *lines):
    return "\n    ".join([f"def {head}:", *lines]) + "\n"


def optimised(text, pipeline=None):
    return PassManager().run(pipeline or default_pipeline(), parse_module(text))


@pytest.mark.parametrize("loop", ["for i in range(1000000000):", "while True:"])
def test_no_option_unrolls_without_end(loop):
    text = function("f(A: index[1])", loop, "    A[0] = A[0] + 1")
    assert optimised(text, BOUNDLESS) == parse_module(text)


def test_nested_while_loops_are_not_tried_in_every_combination():
    lines = []
    for depth in range(8):
        count = f"c{depth}[()]"
        level = [f"c{depth} = allocate(index)", f"{count} = 0", "while True:"]
        level += [f"    {count} = {count} + 1", f"    if {count} > 20:", "        break"]
        lines += ["    " * depth + line for line in level]
    assert optimised(function("f()", *lines), "unroll").stats()["loops"] >= 6


def calls_below(depth, count):
    calls = [f"call(f{depth + 1}(a + {k}), r{k}=index)" for k in range(count)]
    total = " + ".join(f"r{k}" for k in range(count))
    return "@private\n" + function(f"f{depth}(a: index)", *calls, f"return {total}")


def test_a_tree_of_calls_is_not_written_out():
    text = "".join(calls_below(depth, 2) for depth in range(40))
    module = optimised(text + function("f40(a: index)", "return a"), "inline{default-pipeline=}")
    assert 0 < module.stats()["calls"] < 3000


def test_a_long_chain_of_calls_goes_in_several_runs():
    text = "".join(calls_below(depth, 1) for depth in range(70))
    text += "@private\n" + function("f70(a: index)", "return a + 1")
    assert optimised(text, "inline").stats()["calls"] == 2
    assert str(optimised(text)).endswith("def f0(a: index):\n    return a + 1")


def test_components_come_after_those_that_they_call():
    edges = {"a": "bd", "b": "c", "c": "be", "d": "de", "e": ""}
    text = "".join(function(f"{f}()", *(f"call({g}())" for g in edges[f]), "pass") for f in edges)
    graph = CallGraph(parse_module(text))
    found = ["".join(sorted(component)) for component in graph.components]
    assert found in (["e", "bc", "d", "a"], ["e", "d", "bc", "a"])
    assert graph.recursive == set("bcd")


def test_hundreds_of_early_returns_are_inlined_without_nesting():
    cases = [line for k in range(300) for line in (f"if a == {k}:", f"    return {k * k}")]
    search = ["for i in range(a):", "    if i * i > a:", "        return -i"]
    text = function("f(a: index)", "call(g(a), r=index)", "return r + 1")
    text += "@private\n" + function("g(a: index)", *cases, *search, "return -1")
    module = parse_module(str(optimised(text, "inline{default-pipeline=}")))
    assert module.stats()["calls"] == 0
    assert [execute(module, a) for a in (0, 299, 400, -5)] == [1, 89402, -20, 0]


def test_a_loop_with_many_jumps_unrolls():
    skips = [line for k in range(20) for line in (f"    if a + i == {k}:", "        continue")]
    stop = ["    if a + i == 30:", "        break", "    A[i] = 1"]
    text = function("f(A: int64[3], a: index)", "for i in range(3):", *skips, *stop)
    module = optimised(text, "unroll{max-size=1000}")
    assert "for " not in str(module)
    for a, expected in ((18, [0, 0, 1]), (29, [1, 0, 0]), (-1, [1, 0, 0])):
        execute(module, out := np.zeros(3, np.int64), a)
        assert out.tolist() == expected


def test_the_outermost_and_the_nearest_of_many_conditions_are_known():
    checks = [line for k in range(200) for line in (f"if b == {k}:", f"    return {k}")]
    first, last = ["if a < 0:", "    return 0"], ["if a > 9:", "    return 0"]
    text = function("f(a: index, b: index)", *first, *checks, *last, "return min(max(a, 0), 9)")
    assert str(optimised(text, "simplify")).endswith("return a")


def test_a_deep_expression_keeps_its_value():
    a = value = eqsat.var("a")
    for _ in range(1000):
        value = eqsat.ops.where(value > 3, value - 1, a)
    module = PassManager().run("simplify", Module((Function("f", (a,), block(Return((value,)))),)))
    assert eqsat.evaluate(module["f"].body.stmts[-1].values[0], {"a": 5000}) == 4000


def test_statements_that_nest_too_deeply_are_refused():
    a, body = eqsat.var("a"), block(Return())
    for k in range(2000):
        body = block(If(a > k, body))
    with pytest.raises(eqsat.LimitError, match="nest too deeply"):
        PassManager().run("simplify", Module((Function("f", (a,), body),)))
