"""Facts about well-known models."""

import re
from functools import cache
from typing import Any

import yaml

from probesweep.assets import RESOURCES
from probesweep.models.shape import Shape

PYTHIA = re.compile(r"EleutherAI/pythia-([\d.]+[mb])(-deduped|-seed\d+|-data-seed\d+|-weight-seed\d+)?", re.I)
PYTHIA_TOKENS_PER_STEP = 2_097_152


@cache
def _shapes() -> dict[str, Any]:
    content: dict[str, Any] = yaml.safe_load((RESOURCES / "models.yaml").read_bytes())
    return content


def known_shape(repo: str) -> Shape | None:
    pythia = PYTHIA.fullmatch(repo)
    sizes = _shapes()["pythia"].get(pythia[1]) if pythia else _shapes()["encoders"].get(repo)
    return Shape(sizes[0], sizes[1], sizes[2], causal=bool(pythia)) if sizes else None
