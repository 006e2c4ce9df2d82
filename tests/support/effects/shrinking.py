"""Makes a program that differs as small as dropping calls and statements can."""

from support.effects.comparison import compare
from support.effects.outside import names_in


def shrink(program, decorator):
    """Return a smaller program that still differs, and what differs in it."""
    verdict = compare(program, decorator)
    program = program._replace(calls=program.calls[: verdict.counts.total()])
    while True:
        for candidate in _smaller(program):
            attempt = compare(candidate, decorator)
            if attempt.differences:
                program = candidate._replace(calls=candidate.calls[: attempt.counts.total()])
                verdict = attempt
                break
        else:
            return program, verdict.differences


def report(seed, program, differences):
    return "\n".join([f"# ---- seed {seed}", str(program), *(f"# {d}" for d in differences), ""])


def _smaller(program):
    statements, calls = program.statements, program.calls
    if len(calls) > 2:
        yield program._replace(calls=calls[-1:])
    for k in reversed(range(len(statements))):
        rest = statements[:k] + statements[k + 1 :]
        if not any(names_in(each.text) & set(statements[k].defines) for each in rest):
            yield program._replace(statements=rest)
    for k in range(len(calls) - 1):
        yield program._replace(calls=calls[:k] + calls[k + 1 :])
