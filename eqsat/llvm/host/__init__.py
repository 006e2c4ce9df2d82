"""Joins machine code to this process: arguments, results, the runtime and the disk cache."""
