"""Calls any other NumPy function through the tracer of `jit`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eqsat.frontend.source.boundary import hooks
from eqsat.frontend.source.boundary.outside import TIMES
from eqsat.frontend.source.builder.branching import negated
from eqsat.frontend.source.builder.constants import is_constant, python_value, with_constant
from eqsat.frontend.source.builder.frame import Code, Frame
from eqsat.frontend.source.builder.kinds import Array, FixedList, describe, is_sequence
from eqsat.frontend.source.builder.values import (
    Value,
    boxed,
    number,
    record,
    replaced,
    view_of,
)
from eqsat.frontend.source.errors import (
    NeedsStaticSizes,
    PassingNeed,
    PathEnds,
    Refuser,
    UnforeseenSizes,
    Unsupported,
)
from eqsat.frontend.source.library.numpy_creation import as_array
from eqsat.frontend.source.operations.arithmetic import converted
from eqsat.frontend.source.operations.whole_arrays import assign, check_writable, materialize
from eqsat.frontend.source.table import HANDLERS, Method
from eqsat.frontend.tracing import (
    Applied,
    CallOperand,
    NeedsFixedSizes,
    PyType,
    TraceError,
    apply_numpy,
)
from eqsat.frontend.tracing.interception import map_leaves
from eqsat.ir import DType, Expr, External, const, make, postorder, substitute
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Block, ExternalCall, If
from eqsat.ir.views import is_view

# These depend on nothing but their arguments, though they do not dispatch on arrays.
_PURE = (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.isscalar, np.tri)
_NEED_ONLY_TYPES = (np.result_type, np.can_cast, np.isscalar)
_FAILURES = (NeedsFixedSizes, ArithmeticError, LookupError, TypeError, ValueError)
_TRIAL_INTEGERS = (1, 2, 3)


def is_traceable(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    dispatches = hasattr(function, "_implementation") and "save" not in function.__name__
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    return is_ufunc or (module.startswith("numpy") and (dispatches or function in _PURE + TIMES))


def call_traced(
    frame: Frame, function: Callable[..., Any], args: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    """The tracer makes up the values of operands, so an integer that may be a size is asked for."""
    bridge = _Bridge(frame, function, args, named)
    try:
        applied = bridge.apply()
    except _FAILURES as error:
        return bridge.with_known_integers() if bridge.integers else bridge.fail(error)
    return bridge.with_known_integers() if bridge.is_sized(applied) else bridge.finish(applied)


@dataclass(frozen=True)
class _Slot:
    position: int
    is_weak: bool


@dataclass(frozen=True)
class _Trial:
    """Makes a call on copies of its real operands, only to see what it raises."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...]

    def __hash__(self) -> int:
        return hash(self.function)

    def __call__(self, *operands: Any) -> tuple[()]:
        def filled(leaf: Any) -> Any:
            if not isinstance(leaf, _Slot):
                return leaf
            copy = np.array(operands[leaf.position])
            return copy.item() if leaf.is_weak else copy[()]

        self.function(*map_leaves(filled, self.args), **map_leaves(filled, dict(self.options)))
        return ()


@dataclass(frozen=True)
class _OnCopies:
    """A call that writes to copies of its operands, so what it wrote is lost if it raises."""

    function: Callable[..., Any]
    refuser: Refuser

    def __call__(self, *operands: Any) -> Any:
        try:
            return self.function(*operands)
        except Exception:
            raise self.refuser() from None


class _Bridge:
    """Turns the values of one call into the tracer's terms, and its results back."""

    def __init__(
        self,
        frame: Frame,
        function: Callable[..., Any],
        args: Sequence[Value],
        named: Mapping[str, Value],
    ) -> None:
        self._frame, self._function, self._args, self._named = frame, function, args, named
        self._name = getattr(function, "__name__", "this function")
        self._actual: dict[Expr, Expr] = {}
        self._values: dict[Expr, Value] = {}
        self.integers: dict[Expr, Value] = {}
        self._operands = tuple(map(self._operand, args))
        self._options = {name: self._operand(value) for name, value in named.items()}

    def _operand(self, value: Value) -> Any:
        if is_constant(value):
            hooks.check_none(hooks.CONVERSION, python_value(value))
            return python_value(value)
        if value.is_tuple:
            return tuple(map(self._operand, value.items))
        if is_sequence(value.kind):
            value = as_array(self._frame, value)
        if not (value.is_number or value.is_array):
            raise Unsupported(f"{self._name} cannot take a {describe(value.kind)} here")
        expr = variable = value.expr
        if not (expr.op == "var" and expr.bounds[0] == 0):
            expr = converted(value, DType.INT64).expr if expr.dtype is DType.INDEX else expr
            variable = self._frame.fresh("operand", expr.dtype, expr.shape)
        if self._function in _NEED_ONLY_TYPES:
            sample = np.zeros((1,) * expr.ndim, expr.dtype.numpy)[()]
            return sample.item() if value.is_weak else sample
        self._actual[variable], self._values[variable] = expr, value
        if value.is_number and not expr.dtype.is_float:
            self.integers[variable] = value
        scalar = PyType.PYTHON_SCALAR if value.is_weak else PyType.NUMPY_SCALAR
        return CallOperand(variable, PyType.ARRAY if value.is_array else scalar)

    def apply(self, integer: int | None = None) -> Applied:
        """With `integer`, that stands in for each integer that is not known."""

        def filled(leaf: Any) -> Any:
            value = self.integers.get(leaf.expr) if isinstance(leaf, CallOperand) else None
            return leaf if value is None or integer is None else python_value(_like(value, integer))

        operands, options = map_leaves(filled, (self._operands, self._options))
        with np.errstate(all="ignore"):
            if _terms_in((operands, options)):
                return apply_numpy(self._function, operands, options)
            return Applied(self._function(*operands, **options), {}, {}, [], [])

    def is_sized(self, applied: Applied) -> bool:
        """Whether the form of a result that NumPy computes changes with the integers."""
        made_up = [each for each in self.integers if each.dtype is not DType.INDEX]
        for integer in _TRIAL_INTEGERS if made_up and _calls_in(applied) else ():
            with suppress(*_FAILURES):
                if _form_of(self.apply(integer).value) != _form_of(applied.value):
                    return True
        return False

    def with_known_integers(self) -> Value:
        first, *rest = dict.fromkeys(self.integers.values())

        def again(integer: int) -> Value:
            known = _like(first, integer)
            args = [replaced(each, first, known) for each in self._args]
            named = {name: replaced(each, first, known) for name, each in self._named.items()}
            return call_traced(self._frame, self._function, args, named)

        return with_constant(
            self._frame, first, f"an integer for {self._name}" + " " * len(rest), again
        )

    def fail(self, error: Exception) -> Value:
        if isinstance(error, NeedsFixedSizes):
            raise self._needs_static_sizes() from None
        if isinstance(error, TraceError):
            raise Unsupported(f"{self._name} cannot be compiled here: {error.cause}") from None
        self._leave_to_numpy()
        raise PathEnds

    def _needs_static_sizes(self) -> NeedsStaticSizes:
        cause = f"{self._name} needs arrays whose sizes are known at compile time"
        return NeedsStaticSizes(cause, self._frame.place)

    def _leave_to_numpy(self) -> None:
        """Raise what NumPy does on the real operands. If it takes them after all, refuse."""
        frame, variables = self._frame, list(self._actual)

        def slot(leaf: Any) -> Any:
            if not isinstance(leaf, CallOperand):
                return leaf
            return _Slot(variables.index(leaf.expr), leaf.kind is PyType.PYTHON_SCALAR)

        args, options = map_leaves(slot, (self._operands, self._options))
        trial = External(self._name, _Trial(self._function, args, tuple(options.items())), ())
        operands = (each if each.shape else frame.let(each) for each in self._actual.values())
        frame.emit(ExternalCall(trial, tuple(operands), ()))
        cause = f"{self._name} cannot be compiled for these sizes and values"
        frame.refuse_if(const(True), cause, UnforeseenSizes)

    def _require(self, condition: Expr) -> None:
        code: Code = []
        self._frame.emit(If(negated(condition), Block()), code, [])
        with self._frame.inside(code):
            self._leave_to_numpy()

    def finish(self, applied: Applied) -> Value:
        frame = self._frame
        if applied.conditions and frame.program.has_symbolic_sizes:
            raise self._needs_static_sizes()
        for condition in applied.conditions:
            self._require(condition)
        for call in _calls_in(applied):
            if 0 in call.shape and not any(0 in each.shape for each in call.args):
                raise Unsupported(f"the shape of what {self._name} gives may depend on the data")
            frame.note_callback(self._name, frame.place)
        for variable, contents in applied.constants.items():
            self._actual[variable] = frame.outside.constant_array(contents).expr
        for condition, cause in applied.checks:
            holds = frame.let(self._checked(condition))
            if frame.program.policy.confirms_errors:  # NumPy may write a part before it raises.
                frame.refuse_if(negated(holds), cause, PassingNeed)
            else:
                self._require(holds)
        result = self._value_of(applied.value)
        for variable, term in applied.written.items():
            check_writable(self._values[variable])
            assign(frame, self._actual[variable], self._checked(term.rewrite(self._on_copies)))
        return result

    def _on_copies(self, node: Expr) -> Expr | None:
        if node.op != "external" or not self._frame.program.policy.confirms_errors:
            return None
        external, position = node.attrs
        refuser = Refuser(PassingNeed, f"{self._name} fails. Test it first", self._frame.place)
        guarded = replace(external, function=_OnCopies(external.function, refuser))
        return make("external", node.args, (guarded, position))

    def _checked(self, term: Expr) -> Expr:
        """Put in the operands. The passes trust a subscript, unless it says that it is checked."""

        def checked(node: Expr) -> Expr | None:
            if node.op != "load" or self._actual.keys().isdisjoint(postorder(node.args[1:])):
                return None
            pairs = zip(node.args[1:], map(size_expr, node.args[0].shape), strict=True)
            return make("load", [node.args[0], *(make("wrap_index", pair) for pair in pairs)])

        return substitute([term.rewrite(checked)], self._actual)[0]

    def _value_of_term(self, term: CallOperand) -> Value:
        frame, expr = self._frame, self._checked(term.expr)
        source = None if term.view_of is None else self._values.get(term.view_of)
        if source and is_view(expr) and not term.depends_on_strides:
            is_same = expr is source.expr and term.writable
            return source if is_same else view_of(source, expr, frame.place, dense=False)
        if expr.dtype is DType.INDEX:
            return number(expr)
        value = materialize(frame, expr)
        if term.kind is PyType.PYTHON_SCALAR:
            return HANDLERS[Method(np.generic, "item")](frame, value)
        value = boxed(value) if term.kind is PyType.ARRAY else value
        # NumPy gets read-only samples, so a result of its own that is read-only is a view of one.
        is_lent = expr.op == "external" and not term.writable
        for variable, each in self._values.items():
            if each is source or variable in term.aliases or (is_lent and each.is_array):
                frame.view_copy(value, each.expr)
        return value

    def _value_of(self, result: Any) -> Value:
        if isinstance(result, CallOperand):
            value = self._value_of_term(result)
            if isinstance(value.kind, Array) and not (
                result.writable or result.expr.op == "external"
            ):
                return Value(replace(value.kind, writable=False), value.parts)
            return value
        if isinstance(result, tuple | list):
            form = FixedList if isinstance(result, list) else type(result)
            return record(form, map(self._value_of, result))
        if isinstance(result, np.ndarray) and result.ndim:
            return materialize(self._frame, self._frame.outside.constant_array(result).expr)
        return self._frame.outside.constant(result)


def _like(value: Value, integer: int) -> Value:
    dtype = value.expr.dtype
    return number(
        const(bool(integer) if dtype is DType.BOOL else integer, dtype), weak=value.is_weak
    )


def _terms_in(value: Any) -> list[Expr]:
    leaves: list[Any] = []
    map_leaves(leaves.append, value)
    return [leaf.expr for leaf in leaves if isinstance(leaf, CallOperand)]


def _calls_in(applied: Applied) -> list[Expr]:
    nodes = postorder([*_terms_in(applied.value), *applied.written.values()])
    return [node for node in nodes if node.op == "external"]


def _form_of(result: Any) -> Hashable:
    if isinstance(result, tuple | list):
        return tuple(map(_form_of, result))
    return result.expr.shape if isinstance(result, CallOperand) else np.shape(result)
