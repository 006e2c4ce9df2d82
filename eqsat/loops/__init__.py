"""Loop nests: lowering tensor expressions to them, transforming them, and scheduling them."""
