import io
from dataclasses import replace

import pytest

import eqsat
from eqsat.ir.statements import Block
from eqsat.ir.text.module_parser import parse_module
from eqsat.passes import PassError, PassManager, Pipeline, parse_pipeline, register_pass, registry

MODULE = parse_module("""\
def f(a: index):
    call(g(a), b=index)
    return b + 0

@private
def g(a: index):
    return a * 1
""")


@pytest.fixture(autouse=True)
def own_passes_are_forgotten():
    before = dict(registry.PASSES)
    yield
    registry.PASSES.clear()
    registry.PASSES.update(before)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "inline{default-pipeline=simplify{fastmath=true} max-iterations=2},func(unroll,simplify)",
        "inline{default-pipeline= op-pipelines=private(unroll{max-trips=2 max-size=9}),public()}",
        "inline{default-pipeline={unroll, simplify}},repeat(func(repeat(simplify)))",
    ],
)
def test_pipelines_print_as_they_were_read(text):
    assert str(parse_pipeline(text)) == text
    assert parse_pipeline(f"\ufeff {text.replace(',func', ' ,  func')}\r\n") == parse_pipeline(text)
    assert PassManager(verify_each=True).run(text, MODULE).functions[0].name == "f"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("simplfy", "did you mean simplify"),
        ("func(simplify", "1:14: expected a comma or `\\)`"),
        ("simplify,,unroll", "1:10: expected the name of a pass"),
        ("simplify{fastmath=true", "expected `}`"),
        ("simplify{fastmth=true}", "did you mean fastmath"),
        ("simplify{fastmath=maybe}", "must be true or false"),
        ("inline{max-iterations=-1}", "must be a whole number"),
        ("inline{default-pipeline=nothing}", "there is no pass nothing"),
        ("func(inline)", "works on a whole module"),
        ("inline{default-pipeline=inline}", "works on a whole module"),
        ("func(" * 100, "nest"),
    ],
)
def test_bad_pipelines_are_refused(text, cause):
    with pytest.raises(eqsat.Error, match=cause):
        PassManager().run(text, MODULE)


def test_a_registered_pass_gets_its_options():
    seen = []

    @register_pass("note")
    def note(function, context, *, loud=False, times=1, then=Pipeline()):  # noqa: B008
        seen.append((function.name, loud, times))
        return context.run(then, function)

    result = PassManager().run("private(note{loud times=3 then=simplify})", MODULE)
    assert seen == [("g", True, 3)]
    assert str(result["g"]).endswith("return a")
    with pytest.raises(eqsat.Error, match="built-in"):
        register_pass("simplify")(note)


def test_a_failing_nested_pass_fails_the_run_with_its_cause():
    register_pass("broken")(lambda function, context: 1 / 0)
    expected = "inline on the module failed: broken on g failed: ZeroDivisionError"
    with pytest.raises(PassError, match=expected):
        PassManager().run("inline{default-pipeline=broken}", MODULE)


@pytest.mark.parametrize("target", [MODULE, MODULE["f"]])
def test_a_pass_runs_pipelines_only_on_what_is_under_it(target):
    register_pass("reach")(lambda function, context: context.run("simplify", target))
    with pytest.raises(PassError, match="run"):
        PassManager().run("private(reach)", MODULE)


def test_analyses_are_kept_until_their_function_changes():
    analysed = []

    @register_pass("ask")
    def ask(function, context):
        context.analysis(analysed.append)
        return function

    PassManager().run("private(ask,ask,unroll,ask,simplify,ask)", MODULE)
    assert [str(function).split("return ")[1] for function in analysed] == ["a * 1", "a"]


def test_the_verifier_runs_between_passes_on_request():
    register_pass("behead")(lambda f, context: replace(f, body=Block(f.body.stmts[1:])))
    PassManager().run("public(behead)", MODULE)
    with pytest.raises(PassError, match=r"behead on f failed.*b is not defined"):
        PassManager(verify_each=True).run("public(behead)", MODULE)


def test_timing_and_printing_include_nested_runs():
    log = io.StringIO()
    manager = PassManager(print_after_all=log)
    manager.run("inline{default-pipeline=simplify}", MODULE)
    assert manager.timing.nested["inline"].nested["simplify"].runs == 3
    headings = [line for line in log.getvalue().splitlines() if line.startswith("#")]
    assert headings == [f"# after simplify on {name}" for name in "gff"] + [
        "# after inline on the module"
    ]
