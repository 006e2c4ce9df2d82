"""CPython, the interpreter after each single pass, and native code agree on random programs."""

from hypothesis import given, note, settings
from hypothesis import strategies as st
from support.programs import arguments, function_from, programs
from support.scripting import assert_agrees, interpreted

import eqsat
from eqsat.ir.text.module_parser import parse_module
from eqsat.passes import PassManager

PASSES = [
    "inline{default-pipeline=}",
    "lower-tuples",
    "remove-list-mutation",
    "remove-tensor-mutation",
    "simplify",
    "specialize",
    "unroll",
]


def check_program(source, make_arguments, order):
    note(source)
    function = function_from(source)
    scripted = eqsat.script(function)
    translation = scripted.translate(*make_arguments())

    def after(name, module):
        module = PassManager(verify_each=True).run(name, module)
        assert_agrees(interpreted(translation, module), function, make_arguments)
        return module

    for name in PASSES:
        after(name, translation.module)
    module = after("", translation.module)
    for name in [*order, "simplify"]:
        module = after(name, module)
    assert str(parse_module(str(module))) == str(module)
    assert_agrees(scripted, function, make_arguments)


@settings(max_examples=8, deadline=None)
@given(programs(), arguments(), st.permutations(PASSES))
def test_every_pass_keeps_the_meaning(source, make_arguments, order):
    check_program(source, make_arguments, order)
