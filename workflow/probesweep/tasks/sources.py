from probesweep.tasks.downloads import RETRIES, find_asap, obtain  # SHIM

__all__ = ["RETRIES", "find_asap", "obtain"]
