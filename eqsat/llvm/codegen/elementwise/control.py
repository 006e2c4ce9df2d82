"""Branches, loops and calls inside an operator."""

from collections.abc import Callable, Sequence
from functools import partial

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Builder, Value, llvm_type
from eqsat.llvm.codegen.elementwise.instructions import SIGNED, any_lane, convert

Values = Sequence[Value]

_AVX_REGISTER_BITS = 256
_UNLIKELY = '!{!"branch_weights", i32 1, i32 4000}'


def rarely(mask: Value, usual: Values, repair: Callable[[], Values]) -> Values:
    """`usual`, unless some lane of `mask` is set: then a branch out of the way runs `repair`.

    `repair` must leave the other lanes as in `usual`, so that no result depends on its neighbours.
    """
    builder = mask.builder
    rare, join = builder.label("rare"), builder.label("join")
    needed = any_lane(_fold(mask, usual[0].dtype.bits))
    builder.line(f"br {needed}, label %{rare}, label %{join}, !prof {_UNLIKELY}")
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


def _fold(mask: Value, bits: int) -> Value:
    """OR the registers of a mask over `bits`-wide lanes into one, where LLVM would pack them."""
    register_lanes = _AVX_REGISTER_BITS // bits
    if mask.lanes <= register_lanes or mask.builder.target.has("avx512f"):
        return mask
    wide = convert("sext", mask, SIGNED[bits])
    while wide.lanes > register_lanes and wide.lanes % 2 == 0:
        wide = _half(wide, 0) | _half(wide, 1)
    return wide < 0


def _half(x: Value, which: int) -> Value:
    lanes = x.lanes // 2
    picks = ", ".join(f"i32 {which * lanes + lane}" for lane in range(lanes))
    ref = x.builder.assign(f"shufflevector {x}, {x}, <{lanes} x i32> <{picks}>")
    return Value(x.builder, ref, x.dtype, lanes)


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

    # Through memory, since a vector register cannot be indexed by a variable.
    sources = [_slot(builder, x.dtype, lanes) for x in operands]
    results = [_slot(builder, dtype, lanes) for dtype in dtypes]
    for x, slot in zip(operands, sources, strict=True):
        builder.line(f"store {x}, ptr {slot}, align 8")

    def step(lane: Value) -> tuple[Values, Value]:
        def address(slot: str, dtype: DType) -> str:
            return builder.assign(f"getelementptr {llvm_type(dtype)}, ptr {slot}, {lane}")

        scalars = [
            _load(builder, address(slot, x.dtype), x.dtype, 1)
            for x, slot in zip(operands, sources, strict=True)
        ]
        for scalar, slot in zip(function(*scalars), results, strict=True):
            builder.line(f"store {scalar}, ptr {address(slot, scalar.dtype)}")
        following = lane + 1
        return [following], following < lanes

    repeat([builder.constant(0, DType.INT64)], step)
    return [_load(builder, slot, dtype, lanes) for slot, dtype in zip(results, dtypes, strict=True)]


def _slot(builder: Builder, dtype: DType, lanes: int) -> str:
    slot = f"%{builder.label('lanes')}"
    builder.entry_line(f"{slot} = alloca [{lanes} x {llvm_type(dtype)}], align 8")
    return slot


def _load(builder: Builder, address: str, dtype: DType, lanes: int) -> Value:
    ref = builder.assign(f"load {llvm_type(dtype, lanes)}, ptr {address}, align {dtype.bits // 8}")
    return Value(builder, ref, dtype, lanes)


def map_lanes_out_of_line(
    name: str, function: Callable[..., Values], operands: Values, dtypes: Sequence[DType]
) -> Values:
    """`map_lanes` through a function of the module, so that all its uses are compiled once."""
    return map_lanes(partial(call_out_of_line, name, function, dtypes), operands, dtypes)


def call_out_of_line(
    name: str, function: Callable[..., Values], dtypes: Sequence[DType], *operands: Value
) -> Values:
    """Apply a function, whose code the module holds once for each name and type."""
    lanes = operands[0].lanes
    symbol = f"maths.{name}.{operands[0].dtype}.{lanes}"
    record = "{" + ", ".join(llvm_type(dtype, lanes) for dtype in dtypes) + "}"
    builder = operands[0].builder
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
