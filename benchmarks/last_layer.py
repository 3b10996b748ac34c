"""How much of the fall at the last layer of pythia-70m and pythia-160m goes away when the vectors are centred."""

from pathlib import Path

import pandas as pd
import yaml

from benchmarks.common import STORE, run_snakemake, working_folder
from probesweep import compare_cells, read_scores

STUDY = Path(__file__).parents[1] / "resources/studies/pythia-last-layer.yaml"
# The study also has pythia-410m. It is left out because its last layer does not collapse, and it is slow on a CPU.
MODELS = ("pythia-70m", "pythia-160m")
# The task `mix` is left out of the means, because it is near chance in both layers.
TASKS = ("causative", "coordinate_structures", "passive", "humor")


def bits_per_label(scores: pd.DataFrame) -> "pd.Series[float]":
    """For each probe and layer: the mean over seeds and tasks."""
    scores = scores[scores["task"].isin(TASKS)]
    bits = scores["codelength"] / scores["n"]
    return bits.groupby([scores["probe"], scores["layer"]]).mean()


def describe(results: Path, model: str) -> None:
    scores = read_scores(results)
    scores = scores[scores["model"] == model]
    last = int(scores["layer"].max())
    print(f"  {model}: layer {last - 1}, then layer {last}")

    geometry = pd.read_parquet(results / "geometry.parquet")
    for layer, offsets in geometry[geometry["model"] == model].groupby("layer")["offset"]:
        print(f"    offset of layer {layer}: {offsets.min():.1f} to {offsets.max():.1f}")

    bits = bits_per_label(scores)
    fall = {}
    for probe in ("paper", "centred", "ridge"):
        fall[probe] = bits[probe, last] - bits[probe, last - 1]
        print(f"    bits per label under {probe}: {bits[probe, last - 1]:.3f}, then {bits[probe, last]:.3f}")
    print(f"    share of the fall under paper that centring removes: {1 - fall['centred'] / fall['paper']:.0%}")

    for task in TASKS:
        change = compare_cells({"layer": last}, {"layer": last - 1}, results, model=model, task=task, probe="ridge")
        print(f"    fall in compression under ridge, {task}: {1 - change['ratio']:.0%} (p = {change['p_value']:.1g})")


def run() -> None:
    study = yaml.safe_load(STUDY.read_text(encoding="utf-8"))
    study["models"] = [model for model in study["models"] if model["name"] in MODELS]
    results = run_snakemake(working_folder("last-layer", study | {"name": "bench", "store": str(STORE)}))
    for model in MODELS:
        describe(results, model)
