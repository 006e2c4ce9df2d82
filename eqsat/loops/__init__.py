"""Loop nests: lowering tensor expressions to them, transforming them, and scheduling them.

Start with `lowering`, which makes plain nests, and `auto`, which schedules them with the steps in
`transforms`. `checked` gives users those steps behind the legality tests of `eqsat.analysis`.

The modules here serve all of them: `indices` is the arithmetic of subscripts, `scopes` the facts
that hold at a statement, `windows` the part of a buffer that a statement reaches, `rewriting` and
`slicing` find and rebuild statements, and `costs` guesses at sizes.
"""
