"""Substitution in statements, renaming, and fresh names."""

import eqsat
from eqsat.ir import const, make
from eqsat.ir.names import Names, label
from eqsat.ir.rewriting import renamed_in, substitute_in
from eqsat.passes import parse_module

(FUNCTION,) = parse_module("""
def f(a: int64[2*n], out: int64[1]):
    for i in range(2*n):
        a[i] = a[i] + 1
    out[0] = 1
""").functions
LOOP, LAST = FUNCTION.body.stmts
BUFFER, OUT = FUNCTION.params


def test_a_namesake_keeps_its_label_and_a_fresh_name_does_not():
    names = Names(["y", "y1"])
    made = [names.fresh("y"), names.fresh("y1"), names.namesake("y"), names.namesake("y·1")]
    assert len(set(made)) == 4
    assert list(map(label, made)) == ["y2", "y1_1", "y", "y"]


def test_an_element_is_replaced_where_it_is_read_and_where_it_is_written():
    old, new = make("load", [BUFFER, LOOP.var]), make("load", [OUT, const(0)])
    (store,) = substitute_in(LOOP.body, {old: new}).stmts
    assert str(store) == "out[0] = out[0] + 1"


def test_sizes_follow_a_variable_but_not_a_larger_term():
    (size,) = BUFFER.shape
    (loop,) = substitute_in(LOOP, {size.vars["n"]: const(4)}).stmts
    assert loop.body.stmts[0].buffer.shape == (8,)
    (loop,) = substitute_in(LOOP, {size: eqsat.var("m")}).stmts
    assert loop.body.stmts[0].buffer is BUFFER


def test_renaming_keeps_the_statements_that_it_does_not_change():
    loop, last = renamed_in(FUNCTION.body, {"i": "k"}).stmts
    assert str(loop.body) == "a[k] = a[k] + 1"
    assert last is LAST
