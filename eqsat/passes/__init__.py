"""Passes on modules, and the manager that runs pipelines of them."""

from eqsat.passes import (
    inline,
    list_mutation,
    simplify,
    specialize,
    tensor_mutation,
    tuples,
    unroll,
)
from eqsat.passes.manager import Context, PassError, PassManager
from eqsat.passes.pipeline import Pipeline, parse_pipeline
from eqsat.passes.registry import register_pass

__all__ = [
    "Context",
    "PassError",
    "PassManager",
    "Pipeline",
    "default_pipeline",
    "inline",
    "list_mutation",
    "parse_pipeline",
    "register_pass",
    "simplify",
    "specialize",
    "tensor_mutation",
    "tuples",
    "unroll",
]


def default_pipeline(*, fastmath: bool = False, keep_loops: bool = False) -> Pipeline:
    """Return the full pipeline. With `keep_loops`, loops over arrays stay as they are written."""
    flags = " ".join(["fastmath=true"] * fastmath + ["keep-loops=true"] * keep_loops)
    tidy = f"simplify{{{flags}}}"
    unrolling = "unroll{keep-loops=true}" if keep_loops else "unroll"
    return parse_pipeline(
        f"repeat(inline{{default-pipeline=specialize,lower-tuples,{tidy}}},lower-tuples,"
        f"func(repeat({tidy},remove-list-mutation,{unrolling}),remove-tensor-mutation,{tidy}))"
    )
