"""The intermediate representation: expressions and statements.

Start with `expr`, the node. `build.make` checks types by the tables in `operators` and `shapes`,
and `promotion`, `tensors` and `indexing` build on it with NumPy's arguments. `statements` has the
loop nests. `text/` reads both from text, and `interpreter/` gives them their meaning.
"""

from eqsat.ir import methods as methods
from eqsat.ir.build import make
from eqsat.ir.constants import const, identity
from eqsat.ir.expr import Bounds, Expr, Shape, Size, postorder
from eqsat.ir.indexing import load
from eqsat.ir.interpreter.binding import evaluate
from eqsat.ir.interpreter.expressions import fold
from eqsat.ir.operators import ELEMENTWISE, External, FunctionDef, can_fail
from eqsat.ir.promotion import apply, as_condition, as_expr, cast, convert
from eqsat.ir.symbols import var
from eqsat.ir.text.declarations import declare, parse
from eqsat.ir.types import FLOAT_DTYPES, INTEGER_DTYPES, DType, as_dtype
from eqsat.ir.walk import rebuild, rewrite, substitute, variables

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
