"""The pass `simplify`."""

from eqsat.analysis.aliasing import Aliases
from eqsat.ir.statements import Function
from eqsat.passes.manager import Context
from eqsat.passes.registry import register_pass
from eqsat.passes.simplify.dead_code import without_dead_code
from eqsat.passes.simplify.forward import Forward
from eqsat.passes.simplify.motion import with_code_moved
from eqsat.passes.simplify.single_uses import with_single_uses_inlined

MAX_ROUNDS = 12


@register_pass("simplify")
def simplify(
    function: Function, context: Context, *, fastmath: bool = False, keep_loops: bool = False
) -> Function:
    """Fold, forward and share values, decide conditions from facts, and remove dead code."""
    aliases = context.analysis(Aliases)
    for _ in range(MAX_ROUNDS):
        before = function
        function = Forward(function, aliases, fastmath=fastmath, keep_loops=keep_loops).run()
        aliases = Aliases(function)
        function = without_dead_code(function, aliases)
        function = with_code_moved(function, aliases, keep_loops=keep_loops)
        function = with_single_uses_inlined(function, aliases)
        if function == before:
            context.is_settled = True
            break
        aliases = Aliases(function)
    return function
