"""Branches, loops and calls inside an operator."""

from collections.abc import Callable, Sequence

from eqsat.ir import DType
from eqsat.llvm.elementwise.builder import Builder, Value, llvm_type
from eqsat.llvm.elementwise.instructions import any_lane, overload_suffix

Values = Sequence[Value]

_UNLIKELY = '!{!"branch_weights", i32 1, i32 4000}'


def rarely(mask: Value, usual: Values, repair: Callable[[], Values]) -> Values:
    """`usual`, unless some lane of `mask` is set: then a branch out of the way runs `repair`.

    `repair` must leave the other lanes as in `usual`, so that no result depends on its neighbours.
    """
    builder = mask.builder
    rare, join = builder.label("rare"), builder.label("join")
    builder.line(f"br {any_lane(mask)}, label %{rare}, label %{join}, !prof {_UNLIKELY}")
    before = builder.block
    builder.start(rare)
    repaired = repair()
    builder.line(f"br label %{join}")
    after = builder.block
    builder.start(join)
    return [
        old.derive(f"phi {old.type} [{old.ref}, %{before}], [{new.ref}, %{after}]")
        for old, new in zip(usual, repaired, strict=True)
    ]


def repeat(initial: Values, step: Callable[..., tuple[Values, Value]]) -> Values:
    """Run `step` on the state once, and again while any lane of the mask it returns is set."""
    builder = initial[0].builder
    head, body, latch, done = map(builder.label, ("head", "body", "latch", "done"))
    state = [Value(builder, f"%{builder.label('state')}", x.dtype, x.lanes) for x in initial]
    before = builder.block
    builder.line(f"br label %{head}")
    builder.start(body)
    following, unfinished = step(*state)
    builder.line(f"br label %{latch}")
    builder.start(latch)
    builder.line(f"br {any_lane(unfinished)}, label %{head}, label %{done}")
    # The head is written after the body, since its phis name the body's results.
    builder.start(head)
    for current, first, last in zip(state, initial, following, strict=True):
        builder.line(
            f"{current.ref} = phi {current.type} [{first.ref}, %{before}], [{last.ref}, %{latch}]"
        )
    builder.line(f"br label %{body}")
    builder.start(done)
    return following


def map_lanes(function: Callable[..., Values], operands: Values, dtypes: Sequence[DType]) -> Values:
    """Apply a function of scalars, with results of the given dtypes, to one lane at a time."""
    builder, lanes = operands[0].builder, operands[0].lanes
    if lanes == 1:
        return function(*operands)

    def step(lane: Value, *results: Value) -> tuple[Values, Value]:
        scalars = [lane.derive(f"extractelement {x}, {lane}", x.dtype) for x in operands]
        updated = [
            result.derive(f"insertelement {result}, {scalar}, {lane}")
            for result, scalar in zip(results, function(*scalars), strict=True)
        ]
        following = lane + 1
        return [following, *updated], following < lanes

    zeros = [builder.constant(0, dtype, lanes) for dtype in dtypes]
    return repeat([builder.constant(0, DType.INT32), *zeros], step)[1:]


def out_of_line(
    name: str, function: Callable[..., Values], operands: Values, dtypes: Sequence[DType]
) -> Values:
    """Call `function` as a function of the module, so that its many uses are compiled once."""
    builder, lanes = operands[0].builder, operands[0].lanes
    symbol = f"maths.{name}.{overload_suffix(operands[0])}"
    record = "{" + ", ".join(llvm_type(dtype, lanes) for dtype in dtypes) + "}"
    if symbol not in builder.module:
        inner = Builder(builder.module)
        parameters = [Value(inner, f"%x{i}", x.dtype, lanes) for i, x in enumerate(operands)]
        packed = "poison"
        for position, result in enumerate(function(*parameters)):
            packed = inner.assign(f"insertvalue {record} {packed}, {result}, {position}")
        inner.line(f"ret {record} {packed}")
        signature = f"{record} @{symbol}({', '.join(map(str, parameters))})"
        builder.module.define(
            symbol, f"define internal {signature} noinline nounwind {{\n{inner.text()}\n}}"
        )
    results = builder.call(record, symbol, [str(x) for x in operands])
    return [
        operands[0].derive(f"extractvalue {record} {results}, {position}", dtype)
        for position, dtype in enumerate(dtypes)
    ]
