import copy
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest

import eqsat
from eqsat import ops
from eqsat.errors import TypeCheckError
from eqsat.ir import const, postorder

i, j = eqsat.var("i"), eqsat.var("j")
x = eqsat.var("x", "float32")


def test_equal_expressions_are_one_object():
    assert i // 8 * 8 + i % 8 is eqsat.parse("i // 8 * 8 + i % 8")
    assert i + j != j + i
    assert eqsat.var("i", bounds=(0, 3)) != i != eqsat.var("i", "int32")


def test_constants_are_keyed_by_dtype_and_bits():
    distinct = [const(0), const(False), const(0.0), const(-0.0), const(0, "int8")]
    assert len(set(map(id, distinct))) == len(distinct)
    assert const(float("nan")) is const(-float("nan"))
    assert const(0.1, "float32").value == float(np.float32(0.1))


def test_a_constant_equals_its_number():
    assert const(3) == 3
    assert hash(const(3)) == hash(3)
    assert const(3) != 4
    assert const(3) != const(3, "int8")


def test_expressions_are_immutable():
    with pytest.raises(AttributeError):
        i.op = "const"


def test_dead_nodes_are_freed():
    reference = weakref.ref(eqsat.var("short_lived") + 1)
    gc.collect()
    assert reference() is None


def test_an_expression_has_no_truth_value():
    with pytest.raises(TypeCheckError, match="no truth value"):
        bool(i < 3)


@pytest.mark.parametrize(
    "build",
    [lambda: ops.where(i == 0, 1, i), lambda: ops.and_(i < 1, i != 0), lambda: (i < 1) & (i == 0)],
)
def test_a_python_bool_is_no_condition(build):
    with pytest.raises(TypeCheckError, match=r"ops\.eq"):
        build()


def test_numpy_scalars_on_the_left_keep_their_dtype():
    assert (np.float64(2) * x).dtype == "float64"
    assert (2.0 * x).dtype == "float32"


def test_substitution_is_simultaneous_and_typed():
    assert (i - j).substitute({i: j, j: i}) is j - i
    assert (i // 2 + j).substitute({i // 2: 5, "j": 1}) is eqsat.parse("5 + 1")
    assert (x * x).substitute({x: 3}).dtype == "float32"


def test_substitution_reaches_symbolic_sizes():
    flat = eqsat.parse("reshape(A, -1)", {"A": "int8[n, 3]"})
    assert flat.substitute({"n": 4}).shape == (12,)


def test_rewrite_is_bottom_up():
    def add_to_max(node):
        return ops.max(*node.args) if node.op == "add" else None

    assert str(((i + j) * (i + 1 + j)).rewrite(add_to_max)) == "max(i, j) * max(max(i, 1), j)"


def test_namesakes_are_an_error():
    with pytest.raises(TypeCheckError, match="two variables named i"):
        _ = (i + eqsat.var("i", bounds=(0, 1))).vars


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "a b"}, "identifier"),
        ({"name": "nan"}, "reserved"),
        ({"name": "a", "dtype": "float"}, "unknown dtype"),
        ({"name": "a", "bounds": (3, 2)}, "empty"),
        ({"name": "a", "bounds": (0.5, 2)}, "two integers"),
        ({"name": "a", "dtype": "int8", "bounds": (0, 200)}, "does not fit"),
        ({"name": "a", "dtype": "float32", "bounds": (0, 1)}, "only integer types"),
        ({"name": "a", "dtype": (0, 7)}, "bounds="),
        ({"name": "a", "bounds": (0, i)}, "assume="),
        ({"name": "a", "shape": (-1,)}, "negative"),
    ],
)
def test_bad_declarations(arguments, cause):
    with pytest.raises(TypeCheckError, match=cause):
        eqsat.var(**arguments)


def chain():
    expr = i
    for _ in range(10_000):
        expr = expr + 1
    return expr, 10_001


def doubling():
    expr = i
    for _ in range(60):
        expr = expr + expr
    return expr, 2**60


@pytest.mark.parametrize("build", [chain, doubling])
def test_nothing_recurses_or_expands_sharing(build):
    expr, value = build()
    assert eqsat.evaluate(expr, {"i": 1}) == value
    assert eqsat.parse(str(expr)) is expr
    assert pickle.loads(pickle.dumps(expr)) is copy.deepcopy(expr) is expr
    assert len(postorder([expr.substitute({i: j})])) == len(postorder([expr]))


def test_pythons_built_ins_work_on_expressions():
    assert divmod(i, 8) == (i // 8, i % 8)
    assert divmod(8, i) == (8 // i, 8 % i)
    assert (int(const(7)), float(const(0.5))) == (7, 0.5)
    assert (i + 1).with_args([j, 2]) is j + 2


def test_builders_go_by_their_names():
    assert ops.sum.__name__ == "sum"
    assert "keepdims" in inspect.signature(ops.sum).parameters
    assert pickle.loads(pickle.dumps(ops.where)) is ops.where
    with pytest.raises(TypeCheckError, match="wrong arguments for sum"):
        ops.sum(x, axes=0)


def test_a_variable_can_key_a_declaration():
    assert eqsat.parse("i", {i: (0, 7)}).bounds == (0, 7)


def test_a_function_is_sent_to_the_decorators():
    with pytest.raises(TypeCheckError, match="jit or script"):
        eqsat.evaluate(lambda x: x)
