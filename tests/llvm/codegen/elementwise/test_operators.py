"""The table is complete, and its code needs nothing that a process lacks."""

import re

import llvmlite.binding as llvm
import pytest
from support.elementwise import BASELINE, HOST, operator_ir

from eqsat.ir import ELEMENTWISE, DType, can_fail, make, var
from eqsat.ir.operators import CONVERSIONS
from eqsat.llvm.codegen.elementwise import c_library_symbols
from eqsat.llvm.target import Target


def typings(op, dtypes=tuple(DType)):
    """The operand dtypes and the result dtype of every well-typed use of `op`."""
    signature = ELEMENTWISE[op]
    for dtype in sorted(signature.dtypes.intersection(dtypes)):
        operands = [dtype] * signature.arity
        if op == "where":
            operands[0] = DType.BOOL
        if op == "ldexp":
            operands[1] = DType.INT64
        args = [var(f"x{i}", operand) for i, operand in enumerate(operands)]
        takes_dtype = op in CONVERSIONS and op != "float"
        for attrs in [(target,) for target in DType] if takes_dtype else [()]:
            try:
                yield operands, make(op, args, attrs).dtype
            except TypeError:
                assert takes_dtype


@pytest.mark.parametrize("op", ELEMENTWISE)
def test_every_operator_gives_valid_ir_for_every_dtype(op):
    cases = list(typings(op))
    assert cases
    for operands, dtype in cases:
        for lanes, target, options in [
            (1, HOST, {}),
            (5, BASELINE, {"checked": False}),
            (32, HOST, {"fastmath": True, "nonnegative": True}),
        ]:
            text, _ = operator_ir(op, operands, dtype, lanes, target, **options)
            llvm.parse_assembly(text).verify()


@pytest.mark.parametrize("op", sorted(ELEMENTWISE.keys() - CONVERSIONS - {"where"}))
def test_an_operator_that_can_fail_on_indices_is_checked(op):
    for operands, dtype in typings(op, [DType.INDEX]):
        _, failures = operator_ir(op, operands, dtype, 1, HOST)
        assert failures or not can_fail(make(op, [var("i", DType.INDEX)] * len(operands)))


@pytest.mark.parametrize(
    ("triple", "features"),
    [
        ("x86_64-unknown-linux-gnu", []),
        ("x86_64-unknown-linux-gnu", ["avx2", "fma", "f16c"]),
        ("aarch64-unknown-linux-gnu", ["neon"]),
    ],
)
def test_code_calls_only_the_functions_that_we_supply(triple, features):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = Target(triple, features=",".join(f"+{feature}" for feature in features))
    machine = llvm.Target.from_triple(triple).create_target_machine(features=target.features, opt=1)
    sources = [DType.FLOAT16, DType.BFLOAT16, DType.FLOAT64, DType.INDEX]
    called = set()
    for op in ["cast", "round", "fma", "mod", "min", "sin", "truediv", "lgamma"]:
        for operands, dtype in typings(op, sources):
            if dtype in sources:
                text, _ = operator_ir(op, operands, dtype, 2, target)
                assembly = machine.emit_assembly(llvm.parse_assembly(text))
                called |= set(re.findall(r"\b(?:callq|bl)\s+(\w+)(?![\w.])", assembly))
                called |= set(re.findall(r"movabsq\s+\$([a-z_]\w*),", assembly))
    assert "lgamma" in called
    assert called <= c_library_symbols().keys()
