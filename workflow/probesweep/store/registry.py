"""What the latest launch of each study needs from the store, so that cleaning can spare it."""

from pathlib import Path
from typing import Any

from probesweep.formats import write_record
from probesweep.planning.plan import BAG_OF_WORDS, Plan


def record_path(plan: Plan) -> Path:
    return plan.store_root / "studies" / f"{plan.store_user}.json"


def needs(plan: Plan) -> dict[str, Any]:
    origins = [origin for checkpoint in plan.checkpoints for origin in checkpoint.encoder.origins]
    return {
        "name": plan.study.name,
        "user": plan.store_user,
        "encoders": sorted({s.encoder.fingerprint if s else BAG_OF_WORDS for s in plan.subjects()}),
        "tasks": sorted({task.fingerprint for task in plan.tasks}),
        "measures": sorted({measure.fingerprint for measure in plan.measures}),
        "models": sorted(
            {o.key for o in origins if o.kind == "trained" or o.part == "tokenizer" or plan.study.keep_weights}
        ),
        "keep_embeddings": plan.study.keep_embeddings,
    }


def register(plan: Plan) -> None:
    write_record(record_path(plan), needs(plan))
