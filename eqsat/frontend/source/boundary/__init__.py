"""The border with running Python: arguments, results and globals. Start with `arguments.py`."""
