"""What operators, subscripts and iteration do to values. Start with `operators.py`."""
