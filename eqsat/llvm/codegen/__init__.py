"""Writes statements as LLVM text, for a target. Start at statements.py."""
