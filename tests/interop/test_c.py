import ctypes
import itertools
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from support import oracle

import eqsat


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("i // 8 + i % 8 * 2", "i / 8 + i % 8 * 2"),
        ("trunc_div(x, 8)", "x / 8"),
        ("x // 8", "x / 8 - (x % 8 < 0)"),
        ("x % 8", "x % 8 + (x % 8 < 0 ? 8 : 0)"),
        ("(i - j) // 2", "(i - j) / 2"),
        ("-(-x)", "-(-x)"),
        ("x << 2", "x * 4"),
        ("x ** 3", "x * x * x"),
        ("where(x < 1, 100000, 0) * 100000", "(int64_t)(x < 1 ? 100000 : 0) * 100000"),
    ],
)
def test_floor_and_truncation_are_kept_apart(text, printed):
    assert eqsat.to_c(text, vars={"i": (0, None)}, assume="j <= i") == printed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("int + 1", "reserved word"),
        ("x / 2", "of type float64"),
        ("x * int64(2)", r"int\(\) makes it an index"),
        (f"x + {2**64}", "does not fit"),
        ("x + 2**70", "does not fit"),
        ("x % (1 << 64)", "does not fit"),
        ("gcd(x, 2)", "no operator"),
    ],
)
def test_what_c_cannot_say_is_refused(text, cause):
    with pytest.raises(eqsat.Error, match=cause):
        eqsat.to_c(text)


def test_a_declared_function_is_called_by_its_name(tmp_path):
    (tmp_path / "target.rules").write_text("def idiv(x, y) = x // y")
    expr = eqsat.parse("idiv(i, 6) * 2", rules=tmp_path / "target.rules")
    assert eqsat.to_c(expr) == "(int64_t)idiv(i, (int64_t)6) * 2"


def test_sharing_that_c_would_multiply_out_is_refused():
    expr = eqsat.var("x")
    for _ in range(60):
        expr = expr + expr
    with pytest.raises(eqsat.LimitError):
        eqsat.to_c(expr)


def compiled(texts, folder):
    """Return a function of x, y and z for each text."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    template = "int64_t f{}(int64_t x, int64_t y, int64_t z) {{ return {}; }}"
    functions = [template.format(k, eqsat.to_c(text)) for k, text in enumerate(texts)]
    (folder / "all.c").write_text("\n".join(["#include <stdint.h>", *functions]))
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-o", "all.so", "all.c"], cwd=folder, check=True
    )
    library = ctypes.CDLL(str(folder / "all.so"))
    prototype = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)
    return {text: prototype((f"f{k}", library)) for k, text in enumerate(texts)}


def test_compiled_c_agrees_with_python(tmp_path):
    texts = []

    @settings(max_examples=150)
    @given(oracle.texts("index"))
    def collect(text):
        texts.append(text)

    collect()
    for seed, (text, function) in enumerate(compiled(texts, tmp_path).items()):
        for point in oracle.points("index", 30, seed):
            if (wanted := oracle.expected(text, "index", point)) is not None:
                assert function(*point.values()) == wanted, (text, point)


def test_shifts_and_powers_agree_with_python_at_any_count(tmp_path):
    texts = ["x >> y", "x >> 70", "x << y", "x << 63", "2 ** y", "x ** 3", "x ** 0", "sign(x)"]
    for text, function in compiled(texts, tmp_path).items():
        for x, y in itertools.product([-5, -1, 0, 5], [0, 3, 62, 63, 64, 100]):
            wanted = eval(text, {"x": x, "y": y, "sign": lambda v: (v > 0) - (v < 0)})
            if -(2**63) <= wanted < 2**63:
                assert function(x, y, 0) == wanted, (text, x, y)
