"""Rules about ramps, which move arithmetic from every lane to the base and the stride."""

from eqsat.egraph.tensor.rule import ANY_ELEMENTWISE, rule
from eqsat.ir import Expr, const, make


def _scalar(operand: Expr) -> Expr | None:
    """Return the one value that an operand has in every lane, if it is known to have one."""
    value = operand.args[0] if operand.op == "broadcast_to" else operand
    return None if value.shape else value


def _base_and_stride(operand: Expr, lanes: object) -> tuple[Expr, ...] | None:
    if (value := _scalar(operand)) is not None:
        return value, const(0, value.dtype)
    return operand.args if operand.op == "ramp" and operand.attrs == (lanes,) else None


@rule(ANY_ELEMENTWISE, "ramp(i, j, {m}) - broadcast(j, {m})", "-ramp(i, 2, {m})", of="ramp")
def ramp_sum(node: Expr) -> Expr | None:
    if node.op not in ("add", "sub", "neg") or node.dtype.is_float or node.ndim != 1:
        return None
    ramps = [ramp for arg in node.args if (ramp := _base_and_stride(arg, node.shape[0]))]
    if len(ramps) < len(node.args):
        return None
    return make("ramp", [make(node.op, parts) for parts in zip(*ramps, strict=True)], node.shape)


@rule(ANY_ELEMENTWISE, "ramp(i, 2, {m}) * j", "broadcast(3, {m}) * ramp(i, j, {m})", of="ramp")
def ramp_scaled(node: Expr) -> Expr | None:
    is_exact_product = node.op == "mul" and not node.dtype.is_float
    for ramp, other in (node.args, node.args[::-1]) if is_exact_product else ():
        if (
            ramp.op == "ramp"
            and ramp.shape == node.shape
            and (factor := _scalar(other)) is not None
        ):
            return make("ramp", [make("mul", [part, factor]) for part in ramp.args], ramp.attrs)
    return None


@rule("ramp", "ramp(i, 0, {m})")
def ramp_without_stride(node: Expr) -> Expr | None:
    base, stride = node.args
    is_level = not node.dtype.is_float and stride is const(0, node.dtype)
    return make("broadcast_to", [base], (node.shape,)) if is_level else None


RULES = (ramp_sum, ramp_scaled, ramp_without_stride)
