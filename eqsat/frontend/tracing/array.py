from eqsat.frontend.tracing import Kind

__all__ = ["Kind"]
