"""Asks z3 whether a condition follows from others, by writing them as SMT-LIB text.

Names are given in order of appearance, so questions that differ only in names are asked once.
"""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from itertools import count

from eqsat.prove.smt.scripts import Session
from eqsat.prove.tensor_proofs import facts, terms
from eqsat.prove.tensor_proofs.terms import FALSE, REAL, TRUE, NoProof, Term

_LONGEST_INLINED = 200
_MAX_PARTS = 4000
_PLAIN = {"not": "not", "and": "and", "if": "ite", "real": "to_real"}


def follows(
    goal: Term, given: Term, premises: Sequence[Term], session: Session, with_folds: bool
) -> bool:
    """Few premises make a question that recurs, so more are added only as they are needed."""
    known = [*terms.conjuncts(given), *premises]
    goal = terms.all_of(part for part in terms.conjuncts(goal) if part not in known)
    if goal is TRUE or FALSE in known:
        return True
    unknowns = _unknowns(goal)
    near = [each for each in known if not each.has_fold and _unknowns(each) <= unknowns]
    attempts = [(near, False), (known, False)]
    attempts += [(known, True)] if with_folds and any(x.has_fold for x in (goal, *known)) else []
    return any(
        session.is_impossible(_Script([terms.negation(goal), *claims], folds).text)
        for claims, folds in attempts
    )


def _unknowns(term: Term) -> set[Term]:
    return {part for part in terms.subterms([term]) if part.op in ("symbol", "variable", "read")}


class _Script:
    def __init__(self, claims: Sequence[Term], with_folds: bool) -> None:
        self._with_folds = with_folds
        self._lines: list[str] = []
        self._names: dict[Hashable, str] = {}
        self._texts: dict[Term, str] = {}
        self._pending = list(claims)
        self._serials = count()
        for claim in self._pending:  # Writing a term adds the facts about it.
            self._assert(claim)
        self.text = "\n".join(self._lines)

    def _assert(self, claim: Term) -> None:
        text = self._text(claim)
        bound = [key for key in sorted(claim.variables) if key[0] == facts.EVERY]
        if bound:
            text = f"(forall ({self._parameters(bound)}) {text})"
        self._lines.append(f"(assert {text})")

    def _parameters(self, keys: Sequence[tuple[str, int]]) -> str:
        return " ".join(f"({self._text(terms.variable(*key))} Int)" for key in keys)

    def _text(self, term: Term) -> str:
        if term not in self._texts:
            if len(self._texts) > _MAX_PARTS:
                raise NoProof
            text = self._written(term, [self._text(arg) for arg in term.args])
            self._texts[term] = text if len(text) < _LONGEST_INLINED else self._named(term, text)
            self._pending += facts.local_facts(term)
            if self._with_folds and term.op == "fold":
                self._pending += facts.fold_facts(term, self._fresh)
        return self._texts[term]

    def _fresh(self) -> Term:
        return terms.variable(facts.EVERY, next(self._serials))

    def _named(self, term: Term, text: str) -> str:
        name, keys = f"t{len(self._texts)}", sorted(term.variables)
        self._lines.append(f"(define-fun {name} ({self._parameters(keys)}) {term.sort} {text})")
        return _applied(name, [self._text(terms.variable(*key)) for key in keys])

    def _written(self, term: Term, args: list[str]) -> str:
        zero = _numeral(0, term.args[0].sort) if args else ""
        match term.op:
            case "true" | "false":
                return term.op
            case "alias":
                return args[0]
            case "number":
                return _numeral(term.data, term.sort)
            case "product":
                return _joined("*", args) if args else _numeral(1, term.sort)
            case "sum":
                pairs = zip(term.data, args, strict=True)
                return _joined("+", [f"(* {_numeral(c, term.sort)} {x})" for c, x in pairs])
            case "reciprocal":
                return f"(/ 1.0 {args[0]})"
            case "quotient":
                return "(ite (> {1} 0) (div {0} {1}) (div (- {0}) (- {1})))".format(*args)
            case "nonnegative" | "zero":
                return f"({'=' if term.op == 'zero' else '>='} {args[0]} {zero})"
            case "extreme":
                test = "<" if term.data.startswith("min") else ">"
                text = "(ite ({} {} {}) {} {})".format(test, *args, *args)
                is_nan = "(or (= {} 0.0) (= {} 0.0))".format(*args)
                return f"(ite {is_nan} 0.0 {text})" if term.data.endswith("float") else text
            case "flat":
                half = len(args) // 2
                steps = [_joined("*", [args[k], *args[half + k + 1 :]]) for k in range(half)]
                return _joined("+", steps)
        return _applied(_PLAIN.get(term.op) or self._function(term), args)

    def _function(self, term: Term) -> str:
        sorts = " ".join(arg.sort for arg in term.args)
        key = term.op, term.data, term.sort, sorts
        if key not in self._names:
            name = self._names[key] = f"f{len(self._names)}"
            self._lines.append(f"(declare-fun {name} ({sorts}) {term.sort})")
            if term.op == "call" and self._with_folds:
                self._lines += _monotony(term.data[0], name)
        return self._names[key]


def _monotony(function: str, name: str) -> list[str]:
    x, y = f"({name} x)", f"({name} y)"
    if function in facts.RISING:
        low = facts.RISING[function]
        test = ">=" if function == "sqrt" else ">"
        above = "" if low is None else f"({test} x {_numeral(low, REAL)})"
        law = f"(=> (and (< x y) {above}) (< {x} {y}))"
    elif function in facts.NOT_FALLING:
        law = f"(=> (<= x y) (<= {x} {y}))"
    elif facts.is_on_codes(function):
        law = f"(=> (and (<= x y) (distinct {x} 0.0) (distinct {y} 0.0)) (<= {x} {y}))"
    else:
        return []
    return [f"(assert (forall ((x Real) (y Real)) (! {law} :pattern ({x} {y}))))"]


def _applied(name: str, args: Sequence[str]) -> str:
    return f"({name} {' '.join(args)})" if args else name


def _joined(op: str, args: Sequence[str]) -> str:
    return args[0] if len(args) == 1 else _applied(op, args)


def _numeral(value: Fraction | int, sort: str) -> str:
    if max(abs(value.numerator), value.denominator).bit_length() > 4096:
        raise NoProof
    text = str(abs(value.numerator))
    if sort == REAL:
        text = f"{text}.0" if value.denominator == 1 else f"(/ {text}.0 {value.denominator}.0)"
    return f"(- {text})" if value < 0 else text
