import pickle

import pytest

import eqsat
from eqsat.errors import LimitError, RuleError
from eqsat.ir import DType
from eqsat.rulefile import builtin_rules, load_rules, parse_rules

CLEAN = """\
# Quotient and remainder recombine.
def mad(x, y, z) cost 2 = x * y + z

[index]
round_off:  x // y * y + x % y  =>  x
div_div:    x // c0 // c1       =>  x // (c0 * c1)
    if c0 > 0 and c1 > 0
fuse:       x * y + z          <=>  mad(x, y, z)

[int8, uint8]
and_self:   x & x  =>  x
"""


def meaning(rules):
    return [
        (r.name, r.dtype, r.left, r.right, r.conditions)
        for dtype in DType
        for r in rules.rewrites(dtype)
    ]


def only_rewrite(text, dtype=DType.INDEX):
    (rewrite,) = parse_rules(text).rewrites(dtype)
    return rewrite


def test_a_file_gives_rules_and_functions():
    rules = parse_rules(CLEAN, "my.rules")
    assert [rule.name for rule in rules] == ["round_off", "div_div", "fuse", "and_self"]
    assert str(rules.rules[1].place) == "my.rules:6:1"
    assert rules.functions["mad"].cost == 2
    assert [(str(r.left), str(r.right)) for r in rules.rewrites(DType.INDEX)[2:]] == [
        ("x * y + z", "mad(x, y, z)"),
        ("mad(x, y, z)", "x * y + z"),
    ]
    assert [r.name for r in rules.rewrites(DType.UINT8)] == ["and_self"]
    assert rules.rewrites(DType.INT16) == ()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("    ", "\t"),
        CLEAN.replace("  ", "\xa0"),
        CLEAN.replace("\n", "  # déjà vu \u2028 => x\n"),
        CLEAN.replace("\n", " \n\n"),
        CLEAN.replace("\n", "\n  "),
        CLEAN.rstrip(),
    ],
    ids=["bom", "crlf", "cr", "tabs", "nbsp", "comments", "blanks", "indented", "no-newline"],
)
def test_how_a_file_was_saved_does_not_matter(text, tmp_path):
    (tmp_path / "my.rules").write_bytes(text.encode())
    assert meaning(load_rules(tmp_path / "my.rules")) == meaning(parse_rules(CLEAN))


def test_a_guard_is_cut_into_conditions_and_patterns():
    rewrite = only_rewrite("[index]\nr: x % c0 => x if 0 <= x < c0 and has(x // c1) and c1 > 0")
    assert list(map(str, rewrite.conditions)) == ["0 <= x", "x < c0", "c1 > 0"]
    assert list(map(str, rewrite.present)) == ["x // c1"]


def test_a_conditional_in_parentheses_is_not_a_guard():
    rewrite = only_rewrite("[index]\nr: min(x, y) => (x if x < y else y) if y > 0")
    assert (str(rewrite.right), str(*rewrite.conditions)) == ("where(x < y, x, y)", "y > 0")


def test_use_decides_which_variables_are_conditions():
    logic = only_rewrite("[bool]\nr: where(c, a, index < y) => a if c", DType.BOOL).left.vars
    assert [str(v.dtype) for v in logic.values()] == ["bool", "bool", "index", "index"]
    choice = only_rewrite("[float]\nr: where(c, x, x) => x", DType.FLOAT32).left.vars
    assert [str(v.dtype) for v in choice.values()] == ["bool", "float32"]


def test_a_guard_on_wrapping_integers_is_unbounded():
    rewrite = only_rewrite("[int8]\nr: x + c0 => x if c0 * c0 > 1000", DType.INT8)
    assert eqsat.evaluate(*rewrite.conditions, {"c0": 100}) is True


def test_a_rule_skips_the_dtypes_that_cannot_hold_its_pattern():
    rules = parse_rules("[int]\nnegate: x * -1 => -x\nones: x | ~x => -1")
    assert [r.name for r in rules.rewrites(DType.INT8)] == ["negate", "ones"]
    assert [(r.name, r.right.value) for r in rules.rewrites(DType.UINT8)] == [("ones", 255)]


def test_a_tensor_rule_skips_the_dtypes_for_which_it_is_ill_typed():
    (rule,) = parse_rules("[tensor]\ndouble: A + A => A * 2")
    assert rule.rewrites(DType.INT8)
    assert not rule.rewrites(DType.BOOL)


def test_fastmath_rules_are_given_only_on_request():
    rules = parse_rules("[fastmath]\nzero: x * 0 => 0")
    assert rules.rewrites(DType.FLOAT32) == ()
    assert rules.rewrites(DType.FLOAT32, fastmath=True)[0].right.dtype == "float32"


@pytest.mark.parametrize(
    "shapes",
    [
        {"A": (2, 2), "B": (2,), "C": (2, 2)},
        {"A": (2, 2, 2), "B": (2, 2), "C": (2, 2)},
        {"A": (2, 3), "B": (2, 3), "C": (3, 3)},
    ],
)
def test_a_tensor_rule_refuses_shapes_that_it_does_not_speak_for(shapes):
    (rule,) = parse_rules("[tensor fastmath]\nchain: A @ B @ C => A @ (B @ C)")
    assert rule.rewrites(DType.FLOAT64, {"A": (4, 2), "B": (2, 3), "C": (3,)})[0].left.shape == (4,)
    with pytest.raises(RuleError):
        rule.rewrites(DType.FLOAT64, shapes)


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("r: x => x", "1:1", "needs a heading"),
        ("[flaot]\nr: x => x", "1:2", "did you mean float?"),
        ("[index", "1:7", "lacks its `]`"),
        ("[]", "1:1", "empty"),
        ("[float32, fastmath]", "1:11", "without a comma"),
        ("[index]\nr: x + 0 ==> x", "2:10", "the arrow is"),
        ("[index]\nr: x + 0 => x when x > 0", "2:15", "starts with `if`"),
        ("[index]\nr: x + 0 => x if x > 0 && x < 3", "2:24", "joined by `and`"),
        ("[index]\nr: ?x + 0 => ?x", "2:4", "without `?`"),
        ("[index]\nr: x * 0 + _ * 0 => 0", "2:12", "no wildcard"),
        ("[fastmath]\nr: log2(x) => log(x) / log(2)", "2:15", "write 0.6931471805599453"),
        ("def f(x) = x + 1 cost 1", "1:18", "before the `=`"),
        ("[int fastmath]", "1:6", "floats only"),
        ("[index]\nx + 0 => x", "2:1", "has no name"),
        ("[index]\nr: x + 0 -> x", "2:10", "no `=>`"),
        ("[index]\nr: x + 0 => x => x", "2:15", "second `=>`"),
        ("[index]\nr: x + 0 =>", "2:12", "the result is missing"),
        ("[index]\nr: x + 0 => x if", "2:17", "the guard is missing"),
        ("[index]\nr: x + 0 => x\nif x > 0", "3:1", "indent this line"),
        ("[index]\nr: x + 0 => x if x = 0", "2:18", "equality is `==`"),
        ("[index]\nr: x + 0 => x if x", "2:18", "must be a condition"),
        ("[index]\nr: x + 0 => x if y > 0", "2:18", "y is unbound"),
        ("[index]\nr: min(x, y) => x if x < y else y", "2:19", "in parentheses"),
        ("[index]\nr: (x + 0 => x", "2:4", "never closed"),
        ("[index]\nré: é + 0 => é + y", "2:18", "y is unbound"),
        ("[index]\nr: x - x + y <=> y", "2:4", "x is unbound"),
        ("[index]\nr: x + 0 => x < 1", "2:13", "changes the type from index to bool"),
        ("[index]\nr: x - x => False", "2:13", "changes the type"),
        ("[index]\nr: x / 1 => x", "2:13", "changes the type from float64 to index"),
        ("[tensor]\nr: sum(A) => A", "2:14", "changes the shape"),
        ("[index]\nr: x + 0 =>\n  # why\n\t mni(x, x)", "4:3", "did you mean min?"),
        ("[index]\nr: x => x\nr: y => y", "3:1", "duplicate rule name r; it is also at f:2:1"),
        ("[float]\nr: x & 1 => x", "2:4", "`&` is not defined"),
        ("[float]\nr: abs(x) => x if lo(x) > 0", "2:19", "bounds an integer"),
        ("[index]\nr: lo(x) => x", "2:4", "cannot match lo"),
        ("[index]\nr: x + 0 => x if not has(x * 2)", "2:22", "joined to its other parts"),
        ("[int]\nr: x + x => x * 300", "2:13", "does not fit int8"),
        ("[index]\nr: y * 0 => 0 if defined(1 // y)", "2:26", "defined takes one variable"),
        ("[fastmath]\nr: sum(x * y) => sum(x) * sum(y)", "2:4", "sum needs a tensor"),
        ("[index]\nr: x + y => y + x.T", "2:17", "T needs a tensor"),
        ("[index]\nr: x * c0 => sum(broadcast(x, c0))", "2:14", "must be a number, not c0"),
        ("[tensor]\nr: A + A => A < A * 2 + B", "2:25", "B is unbound"),
        ("def f(x, x)", "1:10", "named twice"),
        ("def f()", "1:7", "expected a name"),
        ("def f(x) cost -1", "1:15", "whole number"),
        ("def f(x) costs 1", "1:10", "has the form"),
        ("def f(x) = x + y", "1:16", "y is unbound"),
        ("def f(x) = f(x)", "1:12", "unknown function f"),
        ("def f(x)\ndef f(y)", "2:5", "already declared"),
        ("def f(x)\n[index]\nr: f(x, y) => x", "3:4", "takes 1 operand"),
    ],
)
def test_a_mistake_has_its_place_its_line_and_its_cause(text, place, cause):
    with pytest.raises(RuleError) as caught:
        parse_rules(text, "f")
    first, quoted = str(caught.value).splitlines()[:2]
    assert first.startswith(f"f:{place}: ")
    assert cause in first
    assert quoted.strip() == text.splitlines()[int(place.split(":")[0]) - 1].strip()


def test_uses_of_a_mistaken_function_are_not_further_mistakes():
    with pytest.raises(RuleError) as caught:
        parse_rules("def f(x) cost 0.5 = x\ndef g(x) = f(x)\n[index]\nr: x + 0 => g(x)", "f")
    assert str(caught.value).count("f:") == 1


def test_all_mistakes_are_reported_together_and_survive_pickling():
    with pytest.raises(RuleError) as caught:
        parse_rules("[index]\na: x => y\nb: x + 0 => x\nb: x => x\nc: -x => x < 1", "f")
    message = str(pickle.loads(pickle.dumps(caught.value)))
    assert [line[:3] for line in message.splitlines()[::3]] == ["f:2", "f:4", "f:5"]


@pytest.mark.parametrize(
    "line",
    [
        "r: x => open({}, 'w')",
        "r: x => x if __import__('os').mkdir({})",
        "def f(x) = open({}, 'w')",
    ],
)
def test_loading_runs_no_code(line, tmp_path):
    with pytest.raises(RuleError):
        parse_rules("[index]\n" + line.format(repr(str(tmp_path / "made"))))
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "wide.rules").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(RuleError, match=r"wide\.rules: save it as UTF-8"):
        load_rules(tmp_path / "wide.rules")
    with pytest.raises(RuleError, match=r"cannot read .*absent\.rules"):
        load_rules(tmp_path / "absent.rules")


@pytest.mark.parametrize(
    "text",
    [
        "[index]\nr: " + "x + " * 5000 + "x => x",
        "# padding\n" * 300_000,
        "def f0(x) = x\n" + "".join(f"def f{n + 1}(x) = f{n}(f{n}(x))\n" for n in range(50)),
    ],
    ids=["rule", "file", "definitions"],
)
def test_oversized_input_is_refused(text):
    with pytest.raises(LimitError):
        parse_rules(text)


def test_every_built_in_rule_is_well_typed_for_some_dtype():
    rules = builtin_rules()
    assert len(rules) > 100
    assert [r for r in rules if not r.example] == []
