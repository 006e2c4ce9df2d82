"""The intermediate representation: expressions and statements.

Start with `expr`, the node. `build.make` checks types by the tables in `operators` and `shapes`,
and `promotion`, `tensors` and `indexing` build on it with NumPy's arguments. `statements` has the
loop nests. `text/` reads and prints both, and `interpreter/` gives them their meaning.
"""

from eqsat.ir import interpreter as interpreter
from eqsat.ir import text as text
from eqsat.ir.build import make
from eqsat.ir.expr import Bounds, Expr, Shape, Size
from eqsat.ir.indexing import load
from eqsat.ir.interpreter.expressions import evaluate, fold
from eqsat.ir.leaves import const, identity, var
from eqsat.ir.operators import ELEMENTWISE, External, FunctionDef, can_fail
from eqsat.ir.promotion import apply, as_condition, as_expr, cast, convert
from eqsat.ir.text.declarations import declare, parse
from eqsat.ir.types import FLOAT_DTYPES, INTEGER_DTYPES, DType, as_dtype
from eqsat.ir.walk import postorder, rebuild, rewrite, substitute, variables

__all__ = [
    "ELEMENTWISE",
    "FLOAT_DTYPES",
    "INTEGER_DTYPES",
    "Bounds",
    "DType",
    "Expr",
    "External",
    "FunctionDef",
    "Shape",
    "Size",
    "apply",
    "as_condition",
    "as_dtype",
    "as_expr",
    "can_fail",
    "cast",
    "const",
    "convert",
    "declare",
    "evaluate",
    "fold",
    "identity",
    "load",
    "make",
    "parse",
    "postorder",
    "rebuild",
    "rewrite",
    "substitute",
    "var",
    "variables",
]
