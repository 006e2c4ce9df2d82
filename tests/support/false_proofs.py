"""Looks for false proofs: a random term against a copy with one small change, judged by NumPy.

PYTHONPATH=tests python -m support.false_proofs FIRST_SEED COUNT
"""

import random
import sys
from collections import Counter

import numpy as np
from support.random_terms import RandomTerm

import eqsat
from eqsat.ir import make, postorder
from eqsat.prove.tensor_proofs import prove_tensors

OTHER_OPERATORS = {"add": "sub", "sub": "add", "mul": "add", "tril": "triu", "triu": "tril"}


def changes(node, nodes):
    """Yield ways to build something else in the place of a node."""
    yield lambda: node.with_args(node.args[::-1])
    yield lambda: node.T
    yield lambda: node[::-1]
    yield lambda: make(OTHER_OPERATORS.get(node.op, "neg"), node.args, node.attrs)
    for other in nodes:
        yield lambda other=other: other


def mutant(expr, rng):
    nodes = postorder([expr])
    for _ in range(200):
        node = rng.choice(nodes)
        alike = [x for x in nodes if (x.shape, x.dtype) == (node.shape, node.dtype)]
        try:
            changed = rng.choice([*changes(node, rng.sample(alike, min(2, len(alike))))])()
        except (eqsat.Error, TypeError, ValueError):
            continue
        if changed is not node and (changed.shape, changed.dtype) == (node.shape, node.dtype):
            return expr.rewrite(lambda part: changed if part is node else None)  # noqa: B023
    return expr


def outcome(seed):
    """Return whether a mutant differs from its term at the term's inputs, and if it is proved."""
    term = RandomTerm(seed)
    changed = mutant(term.expr, random.Random(seed))
    try:
        value = np.asarray(eqsat.evaluate(changed, term.values))
        differs = not np.allclose(value, term.value, rtol=0, atol=1e-3 * term.largest)
    except eqsat.Error:
        differs = True
    return differs, prove_tensors(term.expr, changed, fastmath=seed % 3 > 0) is not None


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    outcomes = {seed: outcome(seed) for seed in range(first, first + count)}
    print("(differs, proved):", Counter(outcomes.values()))
    print("false proofs:", [seed for seed, each in outcomes.items() if all(each)])
