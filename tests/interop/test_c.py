import ctypes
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
        ("where(x < 1, 100000, 0) * 100000", "(int64_t)(x < 1 ? 100000 : 0) * 100000"),
    ],
)
def test_floor_and_truncation_are_kept_apart(text, printed):
    assert eqsat.to_c(eqsat.parse(text, {"i": (0, None)}), assume=["j <= i"]) == printed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("int + 1", "reserved word"),
        ("x / 2", "scalar indices"),
        (f"x + {2**64}", "does not fit"),
        ("gcd(x, 2)", "no operator"),
    ],
)
def test_what_c_cannot_say_is_refused(text, cause):
    with pytest.raises(eqsat.Error, match=cause):
        eqsat.to_c(eqsat.parse(text))


def test_sharing_that_c_would_multiply_out_is_refused():
    expr = eqsat.var("x")
    for _ in range(60):
        expr = expr + expr
    with pytest.raises(eqsat.LimitError):
        eqsat.to_c(expr)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_compiled_c_agrees_with_python(tmp_path):
    texts = []

    @settings(max_examples=150)
    @given(oracle.texts("index"))
    def collect(text):
        texts.append(text)

    collect()
    template = "int64_t f{}(int64_t x, int64_t y, int64_t z) {{ return {}; }}"
    functions = [template.format(k, eqsat.to_c(eqsat.parse(text))) for k, text in enumerate(texts)]
    (tmp_path / "all.c").write_text("\n".join(["#include <stdint.h>", *functions]))
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-o", "all.so", "all.c"], cwd=tmp_path, check=True
    )
    library = ctypes.CDLL(str(tmp_path / "all.so"))
    for number, text in enumerate(texts):
        function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)((f"f{number}", library))
        for point in oracle.points("index", 30, number):
            if (wanted := oracle.expected(text, "index", point)) is not None:
                assert function(*point.values()) == wanted, (text, point)
