"""Passes on modules, and the manager that runs pipelines of them.

Start with `manager`. `pipeline` reads the text of a pipeline, and `registry` knows the passes.
`lowering` holds no passes: it makes an optimised module ready for the back end.
"""

from eqsat.ir.text.module_parser import parse_module
from eqsat.passes import (  # noqa: F401  Importing a pass registers it.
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
    "parse_module",
    "parse_pipeline",
    "register_pass",
]


def default_pipeline(*, fastmath: bool = False, keep_loops: bool = False) -> Pipeline:
    """Return the full pipeline. With `keep_loops`, loops over arrays stay as they are written."""
    flags = " ".join(["fastmath=true"] * fastmath + ["keep-loops=true"] * keep_loops)
    tidy = f"simplify{{{flags}}}"
    kept = "{keep-loops=true}" * keep_loops
    return parse_pipeline(
        f"repeat(inline{{default-pipeline=specialize,lower-tuples,{tidy}}},lower-tuples,"
        f"func(repeat({tidy},remove-list-mutation,unroll{kept}),"
        f"remove-tensor-mutation{kept},{tidy}))"
    )
