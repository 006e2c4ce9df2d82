"""Shows a derivation as a chain, with the part that each step changes marked.

  (64 * i + j) // 64 - i
  ^^^^^^^^^^^^^^^^^^^^^^
= by div_split (roundoff.rules:21)
  j // 64
"""

import re
from itertools import accumulate, takewhile
from operator import eq
from pathlib import PurePath

from eqsat.egraph.derivation import Step

# An operator goes with the spaces around it, so that spaces alone never count as shared.
_TOKEN = re.compile(r"[\w.]+|[][()]|[^][\w.()]+")


def reason_for(step: Step) -> str:
    place = f" ({PurePath(step.place.source).name}:{step.place.line})" if step.place else ""
    return f"{step.rule}{place}{', from right to left' * step.is_backward}"


def changed_part(step: Step) -> tuple[str, str, str]:
    """Split the text before a step around the stretch that changes."""
    before, after = str(step.before), str(step.after)
    if "\n" in before:
        return before, "", ""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    start, end = _differing(old, new)
    return "".join(old[:start]), "".join(old[start:end]), "".join(old[end:])


def _differing(old: list[str], new: list[str]) -> tuple[int, int]:
    """Leave out what both start and end with, but split no pair of brackets."""
    start = _common_start(old, new)
    end = len(old) - _common_start(old[start:][::-1], new[start:][::-1])
    start = min(start, end - 1) if start else 0
    end = max(end, start + 1)
    depths = [0, *accumulate((token in "([") - (token in ")]") for token in old)]
    outer = min(depths[start : end + 1])
    while start and (depths[start] > outer or not _is_operand(old[start], "([")):
        start -= 1
    while end < len(old) and (depths[end] > outer or not _is_operand(old[end - 1], ")]")):
        end += 1
    return start, end


def _common_start(old: list[str], new: list[str]) -> int:
    return len(list(takewhile(bool, map(eq, old, new))))


def _is_operand(token: str, brackets: str) -> bool:
    return token in brackets or token[-1].isalnum()


def chain_lines(steps: list[Step]) -> list[str]:
    lines = []
    for step in steps:
        head, changed, _ = changed_part(step)
        marks = [f"  {' ' * len(head)}{'^' * len(changed)}"] if changed else []
        lines += [f"  {step.before}", *marks, f"= by {reason_for(step)}"]
    return [*lines, f"  {steps[-1].after}"]
