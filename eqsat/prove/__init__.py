"""Decides whether two terms agree: by z3, by exhaustion, or failing those by testing."""
