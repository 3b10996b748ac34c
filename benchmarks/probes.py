"""Whole cells of Coordinate structures on one thread, against the same recipe in plain PyTorch."""

import math
import warnings
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import numpy as np
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

from benchmarks.common import must_agree, show, task_rows, timed, vectors
from probesweep.probes.kinds import LogisticProbe, MlpProbe, RidgeProbe
from probesweep.probes.layer_inputs import LayerInputs
from probesweep.probes.mlp_training import MIN_GAIN, score_mlp, split_rows
from probesweep.probes.online_code import OnlineCoder, cut_points
from probesweep.probes.probe_input import Floats, Indices, ProbeInput
from support.oracles import plain_mlp

PAPER, RIDGE, LOGISTIC = MlpProbe(name="paper"), RidgeProbe(name="ridge"), LogisticProbe(name="logistic")
TARGETS = {"paper": "at least 4", "ridge": "at least 15", "logistic": "at least 40"}
TASK = "coordinate_structures"
LAYERS = {"pythia-70m": (2, 4), "pythia-160m": (4, 8), "pythia-410m": (8, 16)}


def with_scikit_learn(data: ProbeInput) -> float:
    """The codelength of the same recipe with MLPClassifier, which has its own initial weights."""
    train, dev, test = split_rows(data, np.arange(len(data.x)))

    def fit_and_predict(sent: Indices, block: Indices) -> Floats:
        model = MLPClassifier([data.x.shape[1] // 4] * 2, batch_size=20, alpha=0, random_state=np.random.RandomState(0))
        best, best_loss, waited = model, math.inf, 0
        for _ in range(PAPER.epochs):
            model.partial_fit(data.x[sent], data.labels[sent], classes=[0, 1])
            loss = log_loss(data.labels[dev], model.predict_proba(data.x[dev]))
            if loss < best_loss - MIN_GAIN:
                best, best_loss, waited = deepcopy(model), loss, 0
            elif (waited := waited + 1) == PAPER.patience:
                break
        log_p: Floats = np.log(best.predict_proba(data.x[block]).clip(1e-7))
        return log_p

    with warnings.catch_warnings(action="ignore"):
        fit_and_predict(train, test)
        return float(OnlineCoder(data, fit_and_predict, fallback=False)(train, cut_points(train, PAPER.portions)).sum())


def run() -> None:
    rows, ratios = task_rows(TASK), defaultdict(list)
    for model, layers in LAYERS.items():
        seconds: dict[str, float] = defaultdict(float)
        for layer in layers:
            data = LayerInputs(rows, partial(vectors, model, TASK)).probe_input(layer)
            for warm_up in (plain_mlp, score_mlp):
                warm_up(data, MlpProbe(name="warm-up", epochs=1, portions=(1, 100)))
            plain, (bits, _) = timed(partial(plain_mlp, data, PAPER))
            fast, score = timed(partial(score_mlp, data, PAPER))
            peer, peer_bits = timed(partial(with_scikit_learn, data))
            # Each gets a copy of the cell, and so pays for its own standardising.
            ridge, ridge_score = timed(partial(RIDGE.score, replace(data)))
            logistic, logistic_score = timed(partial(LOGISTIC.score, replace(data)))
            # Training amplifies rounding, and may then stop at another epoch.
            must_agree(math.isclose(sum(bits), score.codelength or 0, rel_tol=0.1), f"{model}, layer {layer}")
            must_agree(math.isclose(peer_bits, score.codelength or 0, rel_tol=0.4), f"{model} with scikit-learn")
            for linear in (ridge_score, logistic_score):
                must_agree(
                    abs((linear.accuracy or 0) - (score.accuracy or 1)) < 0.05, f"a linear probe's accuracy on {model}"
                )
            print(
                f"    layer {layer}: {score.codelength:.1f} bits; plain {sum(bits):.1f}, scikit-learn {peer_bits:.1f}"
            )
            for name, value in {
                "plain": plain,
                "fast": fast,
                "peer": peer,
                "ridge": ridge,
                "logistic": logistic,
            }.items():
                seconds[name] += value / len(layers)
        for what, baseline, product in (
            ("paper", "plain", "fast"),
            ("paper against scikit-learn", "peer", "fast"),
            ("ridge", "plain", "ridge"),
            ("logistic", "plain", "logistic"),
        ):
            ratios[what].append(seconds[baseline] / seconds[product])
            detail = f"{seconds[baseline]:.2f} s against {seconds[product]:.2f} s"
            show(f"{what}, d = {data.x.shape[1]}", ratios[what][-1], detail=detail)
    for what, values in ratios.items():
        show(f"{what}, geometric mean", geometric_mean(values), TARGETS.get(what, ""))
