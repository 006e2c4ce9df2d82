"""Proves a tensor rule: each instance of each variant, for each dtype that needs its own proof."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import IntEnum
from itertools import islice

from eqsat.errors import Error
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.operators import LAZY, Trait, having
from eqsat.ir.walk import postorder_through
from eqsat.prove.smt.scripts import Session
from eqsat.prove.tensor_proofs.instances import Incomplete, Instance, Search
from eqsat.prove.tensor_proofs.prover import Proof
from eqsat.prove.tensor_proofs.terms import NoProof
from eqsat.prove.tensor_proofs.unification import is_symbol
from eqsat.prove.verdicts import Status, Verdict
from eqsat.rulefile import Rule, Variant
from eqsat.rulefile.syntax import operand_of

_MAX_STEPS = 12_000  # of the search, for each unit of effort
_FEW_STEPS = 500  # One more rank takes about ten times as many.
_USUAL_RANK, _HIGHEST_RANK = 3, 4
_PROBES = 2
_MOVES = having(Trait.MOVES_NO_DATA) | {
    "var", "update_slice", "concatenate", "diag", "tril", "triu", "load", "where",
}  # fmt: skip


class _Reach(IntEnum):
    """The dtypes for which a proof stands, among those in which the rule is typed alike."""

    ITSELF = 0
    ITS_KIND = 1
    ALL = 2


def prove_tensor_rule(rule: Rule, effort: float = 1) -> Verdict | None:
    """Prove a rule for ranks up to 3, or up to 2 if it has too many cases for that."""
    if rule.has_bounds or not effort:
        return None
    prover, covered = _RuleProver(rule, effort), 0
    for rank in range(2, _HIGHEST_RANK + 1):
        if covered and (rank > _USUAL_RANK or prover.steps > _FEW_STEPS * effort):
            break
        try:
            covered = rank if prover.covers(rank) else 0
        except Incomplete:
            break
        except (NoProof, Error):
            return None
    if not covered:
        return None
    scope = f"every size, ranks up to {covered}"
    scope += ", functions within one dtype" if prover.mixes_functions else ""
    return Verdict(Status.PROVED, scope + (", over the reals" if prover.is_only_real else ""))


class _RuleProver:
    def __init__(self, rule: Rule, effort: float) -> None:
        self._rule, self._session = rule, Session(effort)
        self.steps, self.limit = 0, _MAX_STEPS * effort
        self.mixes_functions = False
        self.is_only_real = all(map(rule.domain.needs_fastmath, rule.domain.dtypes))
        # A proof for a narrow type may stand for a wider one, but not the other way round.
        self._dtypes = sorted(rule.domain.dtypes, key=lambda dtype: dtype.bits)
        called = {name.id for test in rule.syntax.tests for name in test.called()}
        asked = [operand_of("defined", test) for test in rule.syntax.tests]
        self._defined = [name for phrase in asked if phrase for name in phrase.variables]
        sides = {name.id for side in rule.syntax.sides(0) for name in side.called()}
        self._tests_dtype = "dtype" in called or "width" in called | sides

    def _spend(self) -> None:
        self.steps += 1
        if self.steps > self.limit:
            raise Incomplete

    def _budget(self) -> Callable[[], None]:
        """Return a count of steps for a probe, which is not held against the proof."""
        return _RuleProver(self._rule, self._session.effort)._spend

    def covers(self, rank: int) -> bool:
        """Prove all instances up to a rank, or raise `NoProof`. Return whether there are any."""
        self.steps, found = 0, False
        reaches: dict[Hashable, list[tuple[DType, _Reach]]] = {}
        for dtype in self._dtypes:
            for place, variant in enumerate(self._rule.variants(dtype)):
                probe = Search(self._rule, variant, dtype, rank, self._budget())
                first = [*islice(probe, _PROBES)]
                done = reaches.setdefault((place, *(_typing(x, dtype) for x in first)), [])
                if first and not any(self._stands_for(*each, dtype) for each in done):
                    instances = self._instances(variant, dtype, rank)
                    reach = [self._prove(instance, variant, dtype) for instance in instances]
                    done.append((dtype, min(reach)))
                    found = True
        return found

    def _instances(self, variant: Variant, dtype: DType, rank: int) -> Iterator[Instance]:
        search = Search(self._rule, variant, dtype, rank, self._spend)
        return iter(dict.fromkeys(search))

    def _stands_for(self, proved: DType, reach: _Reach, dtype: DType) -> bool:
        if reach is _Reach.ITSELF or self._tests_dtype:
            return False
        return reach is _Reach.ALL or _kind(proved) == _kind(dtype)

    def _prove(self, instance: Instance, variant: Variant, dtype: DType) -> _Reach:
        real = self._rule.domain.needs_fastmath(dtype)
        proof = Proof(real, self._session, is_rule=True, defined=self._defined)
        if not proof.shows(*instance):
            raise NoProof(dtype, instance)
        sides = postorder([instance.left, instance.right])
        own = _own_nodes(instance, dtype)
        computed = _computing([*sides, *postorder(instance.conditions)], own)
        if variant.free - variant.subscripts and _computing(sides, own):
            self.mixes_functions = True
        is_lazy = any(node.op in LAZY and not node.shape for node in sides)
        if dtype in proof.widths or any(_is_particular(x, dtype, variant) for x in computed):
            return _Reach.ITSELF
        return _Reach.ITS_KIND if computed or is_lazy else _Reach.ALL


def _own_nodes(instance: Instance, dtype: DType) -> set[Expr]:
    """Return the nodes of the rule's dtype, except subscripts and sizes that happen to have it."""
    on_data = [x for x in instance.conditions if not all(map(is_symbol, x.vars.values()))]
    nodes = postorder_through(
        [instance.left, instance.right, *on_data],
        lambda node: node.args[:1] if node.op == "load" else node.args,
    )
    return {node for node in nodes if node.dtype is dtype}


def _computing(nodes: Sequence[Expr], own: set[Expr]) -> list[Expr]:
    """Return the nodes that do more with the rule's values than move them, or pass them to `f`."""
    return [
        node
        for node in nodes
        if node.op not in _MOVES and not own.isdisjoint((node, *node.args))
        if not (node.op == "call" and node.attrs[0].name.startswith("any "))
    ]


def _is_particular(node: Expr, dtype: DType, variant: Variant) -> bool:
    """Whether a node means something else, or fails otherwise, in another dtype of its kind."""
    if node.op == "matmul":
        return node.dtype.is_float and node.dtype.bits == 16
    if node.op != "cast":
        return node.op in ("bitcast", "pow", "call", "narrow")
    if node.args[0].dtype is not dtype:
        return dtype.is_integer and node.args[0].dtype.is_integer
    return any(each.head.op == "cast" and each.names for each in variant.operators)


def _kind(dtype: DType) -> Hashable:
    return dtype.is_float, dtype.is_integer, dtype is DType.BOOL


def _typing(instance: Instance, dtype: DType) -> Hashable:
    """Return an instance as a list of nodes, in which its own dtype is not named."""
    nodes = postorder([instance.left, instance.right, *instance.conditions])
    own = _own_nodes(instance, dtype)
    places = {node: place for place, node in enumerate(nodes)}
    return tuple(
        (
            node.op,
            *map(places.__getitem__, node.args),
            None if node in own else node.dtype,
            repr(node.attrs[0]) if node.op in ("const", "reduce", "scan") else None,
        )
        for node in nodes
    )
