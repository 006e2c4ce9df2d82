"""Measures how well `eqsat check` catches mistakes, by making some in the built-in rules.

Each mutant has a comparison flipped, a part of its guard dropped, or a constant moved by one. One
of a tensor rule may also have operands swapped, another operator or axis, or a tail dropped. Many
are still true, so each is first tried by Python and NumPy alone, with `eval`. If they find it false
and the checker does not, it has been missed, and the exit status is 1.

    python tools/mutate_rules.py [--sample N] [FILE.rules ...]
"""

import argparse
import ast
import copy
import math
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import ml_dtypes
import numpy as np
import tensor_oracle

from eqsat import RuleError, check, load_rules
from eqsat.prove.quick import quick_refutation
from eqsat.rulefile import builtin_rules, parse_rules

FLIPS = {
    ast.Lt: (ast.LtE, ast.Gt), ast.LtE: (ast.Lt, ast.GtE), ast.Gt: (ast.GtE, ast.Lt),
    ast.GtE: (ast.Gt, ast.LtE), ast.Eq: (ast.NotEq,), ast.NotEq: (ast.Eq,),
    ast.In: (ast.NotIn,), ast.NotIn: (ast.In,),
}  # fmt: skip
OTHER_OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.MatMult: ast.Mult}
OTHER_FUNCTIONS = {
    "min": "max", "max": "min", "sum": "max", "prod": "sum", "cumsum": "cumprod", "tril": "triu",
    "triu": "tril", "fold": "sum", "any_fold": "max", "running": "cumsum", "pair": "add",
}  # fmt: skip
FOLDS = ("sum", "prod", "min", "max", "fold", "any_fold")
TILES = (4, 16, 64)
POINTS = 1500
FEWEST_FALSE = 300  # of each kind, among the mutants of the built-in rules


def mutants(rule):
    """Yield the text of a rule file for each small change to a rule."""
    syntax = rule.syntax
    trees = [phrase.tree for phrase in (syntax.left, syntax.right, *syntax.guard)]
    changed = [trees[:k] + trees[k + 1 :] for k in range(2, len(trees))]
    for k, tree in enumerate(trees):
        changed += [[*trees[:k], variant, *trees[k + 1 :]] for variant in variants(tree)]
    if rule.domain.tensor:
        changed += [[trees[0], right, *trees[2:]] for right in tensor_variants(trees[1])]
    for left, right, *guard in ([f"({ast.unparse(tree)})" for tree in parts] for parts in changed):
        arrow, condition = "<=>" if rule.both_ways else "=>", " and ".join(guard)
        tail = f" if {condition}" if guard else ""
        yield f"{declarations(rule)}[{rule.domain.name}]\n{rule.name}: {left} {arrow} {right}{tail}"


def declarations(rule):
    lines = []
    for name, meaning in rule.declared.items():
        if isinstance(meaning, str):
            lines.append(f"for {name} in {meaning}\n")
        else:
            rows = ", ".join(f"({', '.join(row)})" for row in meaning.rows)
            lines.append(f"for {', '.join(meaning.names)} in {rows},\n")
    return "".join(dict.fromkeys(lines))


def variants(tree):
    for position, node in enumerate(ast.walk(tree)):
        if isinstance(node, ast.Compare):
            changes = [{"ops": [flip(), *node.ops[1:]]} for flip in FLIPS[type(node.ops[0])]]
        elif isinstance(node, ast.Constant) and isinstance(node.value, bool):
            changes = [{"value": not node.value}]
        elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            changes = [{"value": node.value + step} for step in (-1, 1)]
        else:
            changes = []
        for change in changes:
            variant = copy.deepcopy(tree)
            vars(list(ast.walk(variant))[position]).update(change)
            yield variant


def tensor_variants(tree):
    for position, node in enumerate(ast.walk(tree)):
        for replacement in slips(node):
            variant = copy.deepcopy(tree)
            target = list(ast.walk(variant))[position]
            target.__class__ = type(replacement)
            vars(target).update(vars(replacement))
            yield variant


def slips(node):
    """Yield what an author might write by mistake in the place of one node."""
    match node:
        case ast.BinOp(left, kind, right):
            yield ast.BinOp(right, kind, left)
            if type(kind) in OTHER_OPERATORS:
                yield ast.BinOp(left, OTHER_OPERATORS[type(kind)](), right)
        case ast.Attribute(operand, "T"):
            yield operand
        case ast.List([first, second]):
            yield ast.List([second, first])
        case ast.Name(name) if name[0].isupper():
            yield ast.Attribute(node, "T")
            yield ast.Subscript(node, ast.Slice(step=ast.Constant(-1)))
        case ast.Call(ast.Name(name) as function, [first, *others], keywords):
            if name in OTHER_FUNCTIONS:
                yield ast.Call(ast.Name(OTHER_FUNCTIONS[name]), node.args, keywords)
            if name in FOLDS and not others:
                yield ast.Call(function, [first], [ast.keyword("axis", ast.Constant(0))])
                for tile in TILES:
                    head = ast.Subscript(first, ast.Slice(upper=ast.Constant(tile)))
                    yield ast.Call(function, [head], keywords)


def trunc_div(a, b):
    if isinstance(a + b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return (a - np.fmod(a, b)) // b


def trunc_mod(a, b):
    return a - b * trunc_div(a, b) if isinstance(a + b, int) else np.fmod(a, b)


def power(base, exponent):
    if isinstance(base + exponent, int) and exponent < 0:
        raise ValueError("an index has no negative powers")
    return base**exponent


def extreme(of_ints, of_numpy):
    def choose(a, b):
        if isinstance(a + b, int):
            return of_ints(a, b)
        if a == 0 == b and math.copysign(1, a) != math.copysign(1, b):
            raise ArithmeticError("either zero will do")
        return of_numpy(a, b)

    return choose


FUNCTIONS = {
    **{name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    "inf": math.inf,
    "nan": math.nan,
    "abs": abs,
    "gcd": math.gcd,
    "round": np.rint,
    "min": extreme(min, np.minimum),
    "max": extreme(max, np.maximum),
    "fmin": extreme(min, np.fmin),
    "fmax": extreme(max, np.fmax),
    "power": power,
    "trunc_div": trunc_div,
    "trunc_mod": trunc_mod,
    "wrap_index": lambda index, size: range(size).index(index + size * (index < 0)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": math.erf,
    "erfc": math.erfc,
    "frac": lambda x: x - np.trunc(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "fma": lambda x, y, z: x * y + z,  # the built-in rules use it under fastmath only
}


class AsPython(ast.NodeTransformer):
    """Gives `**` and `where` their meaning, and grants what only an e-graph could answer."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_power = isinstance(node.op, ast.Pow)
        return ast.Call(ast.Name("power"), [node.left, node.right], []) if is_power else node

    def visit_Call(self, node):
        self.generic_visit(node)
        if node.func.id in ("has", "defined"):
            return ast.Constant(True)
        return ast.IfExp(*node.args) if node.func.id == "where" else node


def as_python(phrase):
    return compile(ast.unparse(AsPython().visit(copy.deepcopy(phrase.tree))), "<rule>", "eval")


def draw(rule, name, dtype, rng):
    kind = rule.syntax.kinds.get(name)
    if kind == "bool" or (dtype == "bool" and kind is None):
        return rng.random() < 0.5
    small = rng.choice([rng.randint(-3, 4), rng.randint(0, 12), rng.randint(-70, 70)])
    if dtype in ("index", "bool"):
        return small
    if rule.domain.fastmath:
        return np.float64(rng.randint(-24, 24) / 8)
    if dtype.is_integer:
        bits = rng.choice([small, small, rng.getrandbits(64), 2 ** (dtype.bits - 1) + small % 2])
        return dtype.numpy.type(dtype.wrap(bits))
    info = ml_dtypes.finfo(dtype.numpy)
    size = rng.choice([small / 4, rng.random(), 0, math.inf, math.nan, info.max, info.tiny])
    return dtype.numpy.type(rng.choice([-1.0, 1.0]) * float(size) if size == size else size)


def same(rule, left, right):
    if not isinstance(left, float | np.floating | ml_dtypes.bfloat16):
        return left == right
    left, right = float(left), float(right)
    if rule.domain.fastmath:
        return not math.isfinite(left) or math.isclose(left, right, rel_tol=1e-6, abs_tol=1e-6)
    return left.hex() == right.hex()


def disagrees_at(rule, code, point, rng):
    left, right, *guard = code
    below, above = rng.choice([0, 0, 1, 5]), rng.choice([0, 0, 1, 5])
    scope = {**FUNCTIONS, "lo": lambda x: int(x) - below, "hi": lambda x: int(x) + above}
    unbounded = {name: int(v) if isinstance(v, np.integer) else v for name, v in point.items()}
    try:
        if not all(eval(part, scope, unbounded) for part in guard):
            return False
        expected = eval(left, scope, point)
    except (ArithmeticError, ValueError):
        return False
    try:
        return not same(rule, expected, eval(right, scope, point))
    except (ZeroDivisionError, ValueError):
        return True
    except ArithmeticError:
        return False


def python_counterexample(rule):
    """An input on which Python and NumPy find a rule false, or None."""
    phrases = (rule.syntax.left, rule.syntax.right, *rule.syntax.guard)
    code = [as_python(phrase) for phrase in phrases]
    names = sorted({name for phrase in phrases for name in phrase.variables})
    rng = random.Random(0)
    with np.errstate(all="ignore"):
        for _ in range(POINTS):
            dtype = rng.choice(rule.domain.dtypes)
            point = {name: draw(rule, name, dtype, rng) for name in names}
            if disagrees_at(rule, code, point, rng):
                return point
    return None


def judge(text):
    """Return "malformed", "not false", "refused" by the quick check too, "refuted" or "missed"."""
    is_on_tensors = "[tensor" in text
    if is_on_tensors and tensor_oracle.counterexample(text) is None:
        return "not false"
    try:
        (rule,) = parse_rules(text)
    except RuleError:
        return "malformed"
    if not is_on_tensors and python_counterexample(rule) is None:
        return "not false"
    if check(rule):
        return "missed"
    return "refuted" if quick_refutation(rule) is None else "refused"


def all_mutants(rules):
    return list(dict.fromkeys(m for r in rules for m in mutants(r)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", nargs="*", help="default: the built-in rules")
    parser.add_argument("--sample", type=int, help="try only this many mutants of each kind")
    args = parser.parse_args()
    rules = [rule for path in args.files for rule in load_rules(path)] or builtin_rules()
    print("| rules | mutants | false | refuted | by the quick check too |\n|---|---|---|---|---|")
    has_failed = False
    for kind in ("scalar", "tensor"):
        texts = all_mutants(rule for rule in rules if rule.domain.tensor == (kind == "tensor"))
        texts = random.Random(0).sample(texts, min(args.sample or len(texts), len(texts)))
        with ProcessPoolExecutor() as pool:
            outcomes = dict(zip(texts, pool.map(judge, texts, chunksize=4), strict=True))
        for text in [text for text in texts if outcomes[text] == "missed"]:
            print(f"missed: {' '.join(text.split())}", file=sys.stderr)
        counts = Counter(outcomes.values())
        refuted = counts["refuted"] + counts["refused"]
        false = refuted + counts["missed"]
        print(f"| {kind} | {len(texts)} | {false} | {refuted} | {counts['refused']} |")
        has_failed |= false > refuted or (false < FEWEST_FALSE and not (args.files or args.sample))
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
