"""Whole cells on one thread, against scikit-learn's logistic regression at three penalties in the same online code."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import probesweep
from benchmarks.common import must_agree, show, task_rows, timed, working_folder
from probesweep.probes.chance_code import smoothed
from probesweep.probes.kinds import LogisticProbe, RidgeProbe
from probesweep.probes.layer_inputs import LayerInputs
from probesweep.probes.online_code import OnlineCoder, cut_points, shuffled_by_group
from probesweep.probes.probe import PAPER_PORTIONS
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, RandomStream
from probesweep.resolve.resolver import resolve_file

SPANISH = {"name": "spanish_pud", "file": "$PROBESWEEP_DATA/ud/es_pud-ud-test.conllu"}
ENGLISH = {"name": "ewt_upos", "part": "dev"}
# The probe's constants were tuned on the first four, and not on the others.
CELLS = (
    ({"name": "coordinate_structures"}, "EleutherAI/pythia-160m", 7),
    (ENGLISH, "EleutherAI/pythia-70m", 3),
    (SPANISH | {"label": "upos"}, "EleutherAI/pythia-70m", 0),
    (SPANISH | {"label": "upos"}, "EleutherAI/pythia-70m", 3),
    (SPANISH | {"label": "upos"}, "FacebookAI/xlm-roberta-base", 4),
    (SPANISH | {"label": "Gender"}, "FacebookAI/xlm-roberta-base", 4),
    (ENGLISH | {"part": "test"}, "openai-community/gpt2", 2),
)
INVERSE_PENALTIES = (1, 0.1, 0.01)


def real_cell(entry: dict[str, str], model: str, layer: int) -> ProbeInput:
    folder = working_folder("logistic", {"models": [model], "tasks": [entry]})
    rows = resolve_file(folder / "config.yaml").tasks[0].rows or task_rows(entry["name"], entry.get("part"))
    spans: list[list[tuple[int, int]]] = [[] for _ in rows.texts]
    for text, start, end in rows.spans or ():
        spans[text].append((start, end))
    vectors = probesweep.embed(model, rows.texts, layers=[layer], spans=spans if rows.spans else None)
    return LayerInputs(rows, lambda _: vectors[0]).probe_input(layer)


def with_scikit_learn(data: ProbeInput, x: Floats, inverse_penalty: float) -> float:
    """The compression, with the same order and blocks."""

    def predict(sent: Indices, block: Indices) -> Floats:
        p = np.full((len(block), data.n_classes), 1 / data.n_classes)
        if np.ptp(data.labels[sent]):
            model = LogisticRegression(C=inverse_penalty).fit(x[sent], data.labels[sent])
            p[:] = 0
            p[:, model.classes_] = model.predict_proba(x[block])
        return smoothed(p, len(sent), data.n_classes)

    order = shuffled_by_group(data.groups, data.rng(RandomStream.ORDER))
    with warnings.catch_warnings(action="ignore"):
        bits = OnlineCoder(data, predict, fallback=False)(order, cut_points(data.groups[order], PAPER_PORTIONS))
    return float(np.log2(data.n_classes) / bits.mean())


def report(name: str, data: ProbeInput) -> None:
    # The peer's standardising is left out of its time. Each probe gets a copy of the cell, and so pays for its own.
    x = scale(data.x.astype(np.float64)).astype(np.float32)
    with_scikit_learn(data, x[:, :2], 1)
    peers = [timed(partial(with_scikit_learn, data, x, c)) for c in INVERSE_PENALTIES]
    peer_seconds, best = sum(seconds for seconds, _ in peers), max(compression for _, compression in peers)
    print(f"    {name}: scikit-learn reaches", ", ".join(f"{compression:.2f}" for _, compression in peers))
    for probe, targets in ((LogisticProbe, ("at least 0.97", "at least 1")), (RidgeProbe, ("", ""))):
        seconds, score = timed(partial((spec := probe(name="probe")).score, replace(data)))
        ratio = (score.compression or 0) / best
        must_agree(0.75 < ratio < 1.33, f"{name} with {spec.kind}")
        show(f"{spec.kind}, compression over the best", ratio, targets[0], f"{score.compression:.2f}")
        detail = f"{peer_seconds:.2f} s against {seconds:.2f} s"
        show(f"{spec.kind}, speed over the three runs'", peer_seconds / seconds, targets[1], detail)


def run() -> None:
    for entry, model, layer in CELLS:
        report(f"{entry['name']} {entry.get('label', '')}, layer {layer} of {model}", real_cell(entry, model, layer))
