from eqsat.frontend.tracing import Applied, NeedsFixedSizes, Term, apply_numpy

__all__ = ["Applied", "NeedsFixedSizes", "Term", "apply_numpy"]
