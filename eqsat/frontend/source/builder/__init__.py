"""Values at compile time, and the writing of IR. Start with `kinds.py`, then `frame.py`."""
