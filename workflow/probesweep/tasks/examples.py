from probesweep.tasks.rows import Examples, Span  # SHIM

__all__ = ["Examples", "Span"]
