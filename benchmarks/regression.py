"""A regression on the coordinates of places, on one thread, beside scikit-learn's RidgeCV in five folds."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import scale

import probesweep
from benchmarks.common import must_agree, show, timed
from probesweep.errors import ProbesweepError
from probesweep.probes.probe_input import Floats

MODEL = "EleutherAI/pythia-70m"
SOURCE = "data/entity_datasets/world_place.csv of https://github.com/wesg52/world-models"
LARGEST_DIFFERENCE = 0.03


def with_scikit_learn(x: Floats, values: list[float]) -> float:
    """With as many penalties as the probe tries."""
    folds = KFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(RidgeCV(np.logspace(-1, 6, 15)), scale(x.astype(float)), values, cv=folds).mean())


def run() -> None:
    path = Path(os.environ.get("PROBESWEEP_DATA", ""), "places/places.csv")
    if not path.exists():
        raise ProbesweepError(f"Save 3,000 rows of {SOURCE} as places/places.csv in the folder PROBESWEEP_DATA.")
    tasks = {
        name: probesweep.load_task({"file": path, "text": "name", "value": name}) for name in ("latitude", "longitude")
    }
    vectors = probesweep.embed(MODEL, tasks["latitude"]["texts"], pooling="last")
    own_seconds = peer_seconds = 0.0
    for name, task in tasks.items():
        scores = []
        for layer, x in enumerate(vectors):
            seconds, own = timed(partial(probesweep.score, x, task["labels"], values=True))
            own_seconds += seconds
            seconds, peer = timed(partial(with_scikit_learn, x, task["labels"]))
            peer_seconds += seconds
            must_agree(abs(own["r2"] - peer) < LARGEST_DIFFERENCE, f"{name} at layer {layer}")
            scores.append(f"{own['r2']:.3f} ({peer:.3f})")
        print(f"    R² of {name} by layer, with RidgeCV's in brackets: {', '.join(scores)}")
    detail = f"{peer_seconds:.1f} s against {own_seconds:.1f} s"
    show("speed over RidgeCV's", peer_seconds / own_seconds, "at least 1", detail)
