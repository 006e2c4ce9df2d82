"""The translation of syntax, node by node. Start with `statements.py`."""
