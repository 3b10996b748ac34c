# SHIM
from probesweep.study.task_specs import SPLITS, BlimpTask, CatalogueTask, FileTask, GrammarTask, Split, TaskSpec

__all__ = ["SPLITS", "BlimpTask", "CatalogueTask", "FileTask", "GrammarTask", "Split", "TaskSpec"]
