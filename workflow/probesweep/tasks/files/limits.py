from probesweep.tasks.files.table import LIMITS, InputFile  # SHIM
from probesweep.tasks.rows import MIN_GROUPS

__all__ = ["MIN_GROUPS", "MOST", "check"]
MOST = LIMITS
check = InputFile.check_limits
