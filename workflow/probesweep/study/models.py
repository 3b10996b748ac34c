# SHIM
from probesweep.study.model_specs import PYTHIA_STEPS, CheckpointEntry, Checkpoints, Dtype, Layers, ModelSpec, Pooling

__all__ = ["PYTHIA_STEPS", "CheckpointEntry", "Checkpoints", "Dtype", "Layers", "ModelSpec", "Pooling"]
