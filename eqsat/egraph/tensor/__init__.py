"""The tensor rules that compute axes. Those that need not are in rules/tensor.rules."""

from eqsat.egraph.tensor import layout, windows

RULES = (*layout.RULES, *windows.RULES)
