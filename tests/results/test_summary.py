import itertools
import statistics

import numpy as np
import pyarrow.parquet as pq
import pytest

from probesweep.results.derive import write_derived_tables
from probesweep.results.metrics import blind_weighted_f1
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder

ONSET = [f"{unit}_to_{percent}" for unit in ("checkpoint", "step", "tokens") for percent in (50, 90)]
PEAK = ["peak_checkpoint", "peak_step", "peak_tokens", "fall_from_peak"]


def summarise(folder, scores, metric="compression", error=0.02):
    write_derived_tables(write_folder(folder, scores, error=error), FigureOptions(metric=metric))
    return pq.read_table(folder / "summary.parquet").to_pylist()


def one_curve(values, tokens_per_step=10, kind="ridge"):
    model = Model(steps=list(range(len(values))), tokens_per_step=tokens_per_step, layers=[4])
    return make_scores([model], probes={"p": kind}).assign(compression=np.array(values, dtype=float))


def layer_means(rows, **wanted):
    rows = [row for row in rows if all(row[key] == value for key, value in wanted.items())]
    layers = {row["layer"] for row in rows}
    return {layer: statistics.mean(r["compression"] for r in rows if r["layer"] == layer) for layer in layers}


def test_the_summary_matches_a_plain_version(tmp_path):
    steps = [0, 2, 5, 10, 30, 100, 400, 1000]
    models, tasks = [Model("z", 12, steps), Model("a", 6, steps, 7)], [Task("y", 30), Task("b", 20, 3)]
    scores = make_scores(models, tasks, seeds=(0, 1, 2), controls=ALL_CONTROLS, noise=0.05)
    summary = summarise(tmp_path, scores.sample(frac=1, random_state=0))
    cells = pq.read_table(tmp_path / "scores.parquet").to_pylist()

    assert len(summary) == 2 * 2 * 5
    for row in summary:
        keys = {key: row[key] for key in ("model", "task", "layer_group")}
        own = [cell for cell in cells if all(cell[key] == value for key, value in keys.items())]

        def median(own=own, **wanted):
            return statistics.median(layer_means(own, **wanted).values())

        curve = {step: median(control="none", step=step) for step in steps}
        peak, final, layers = max(curve.values()), curve[1000], layer_means(own, control="none", step=1000)
        tokens_per_step = {"z": 1000, "a": 7}[row["model"]]
        expected = {
            "first": curve[0],
            "peak": peak,
            "peak_step": max(curve, key=curve.get),
            "peak_tokens": max(curve, key=curve.get) * tokens_per_step,
            "gain": peak - curve[0],
            "final": final,
            "fall_from_peak": peak - final,
            "best_layer": max(layers, key=layers.get),
            "best_layer_value": max(layers.values()),
            "margin_chance": final - 1,
            "margin_shuffled_labels": final - median(control="shuffled_labels", step=1000),
            "margin_untrained": final - median(control="untrained"),
            "margin_bag_of_words": final - layer_means(cells, control="bag_of_words", task=row["task"])[None],
        }
        for percent in (50, 90):
            step = min(s for s in steps if curve[s] >= curve[0] + percent / 100 * (peak - curve[0]))
            expected |= {f"step_to_{percent}": step, f"tokens_to_{percent}": step * tokens_per_step}
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_a_rise_and_fall_worked_by_hand(tmp_path):
    (row,) = summarise(tmp_path, one_curve([1, 2, 6, 9.9, 10, 11, 7, 4]))
    assert (row["trend"], row["peak"], row["peak_tokens"], row["gain"]) == ("rises_then_falls", 11, 50, 10)
    assert (row["tokens_to_50"], row["tokens_to_90"], row["final"], row["fall_from_peak"]) == (20, 40, 4, 7)
    assert row["margin_untrained"] is row["margin_bag_of_words"] is row["margin_shuffled_labels"] is None


def test_without_tokens_the_onset_is_in_steps(tmp_path):
    (row,) = summarise(tmp_path, one_curve([1, 4, 5], tokens_per_step=None))
    assert (row["step_to_50"], row["checkpoint_to_90"], row["tokens_to_50"]) == (1, "step2", None)


def test_a_wobble_on_the_plateau_does_not_hide_the_rise(tmp_path):
    (row,) = summarise(tmp_path, one_curve([1, 8, 7.5, 9, 8.8]))
    assert (row["trend"], row["step_to_50"]) == ("rises", 1)


def test_tokens_order_checkpoints_when_steps_restart(tmp_path):
    (row,) = summarise(tmp_path, one_curve([1, 4, 5]).assign(step=[10, 20, 5]))
    assert (row["final"], row["tokens_to_50"]) == (5, 10)


@pytest.mark.parametrize(
    ("values", "shape"),
    [
        ([7], "single"),
        ([3, 3, 3], "flat"),
        ([1, 1.02, 1.04, 1.06], "flat"),
        ([0.4, 0.7, 0.99], "flat"),
        ([2] * 150 + [9] + [2] * 3, "flat"),
        ([4, 6, 4.2, 5.8, 3.9, 6.1, 4, 6] * 3, "flat"),
    ],
)
def test_no_onset_is_invented_without_intervals(tmp_path, values, shape):
    (row,) = summarise(tmp_path, one_curve(values, kind="mlp"))
    assert (row["trend"], row["final"], row["peak"]) == (shape, values[-1], max(values))
    assert [name for name in [*ONSET, *PEAK, "gain"] if row[name] is not None] == []


def test_a_falling_curve_has_a_peak_but_no_onset(tmp_path):
    (row,) = summarise(tmp_path, one_curve([6, 4, 2]))
    assert (row["trend"], row["peak_step"], row["fall_from_peak"]) == ("falls", 0, 4)
    assert [name for name in ONSET if row[name] is not None] == []


def test_a_rise_within_the_intervals_is_flat(tmp_path):
    (row,) = summarise(tmp_path, one_curve([4, 4.5, 5]), error=0.02)
    assert (row["trend"], row["noise"]) == ("rises", pytest.approx(0.02, rel=0.2))
    assert summarise(tmp_path, one_curve([4, 4.5, 5]), error=0.15)[0]["trend"] == "flat"


def test_a_short_curve_without_intervals_is_described_but_not_called_rising(tmp_path):
    (row,) = summarise(tmp_path, one_curve([1, 4, 5]), error=0)
    assert (row["trend"], row["step_to_50"], row["gain"]) == ("untested", 1, 4)
    (row,) = summarise(tmp_path, one_curve([5, 4, 1]), error=0)
    assert (row["trend"], row["step_to_50"], row["fall_from_peak"]) == ("untested", None, 4)


def test_a_long_curve_without_intervals_is_judged_by_its_scatter(tmp_path):
    values = np.interp(range(40), [0, 8, 30, 39], [1, 6, 6, 2]) * np.random.default_rng(0).normal(1, 0.06, 40)
    assert summarise(tmp_path, one_curve(values, kind="mlp"))[0]["trend"] == "rises_then_falls"


def test_a_checkpoint_that_lacks_some_of_a_groups_layers_is_left_out(tmp_path):
    scores = make_scores([Model(n_layers=12)])
    summary = summarise(tmp_path, scores[~((scores["step"] == 100) & (scores["layer"] == 1))])
    finals = {row["layer_group"]: row["final_checkpoint"] for row in summary}
    assert (finals["bottom"], finals["middle"]) == ("step10", "step100")


@pytest.mark.parametrize(
    ("wanted", "coded", "cross_validated"),
    [
        ("compression", ("compression", 1), ("f1_weighted", 0.5)),
        ("compression_nats", ("compression_nats", 1.4427), ("f1_weighted", 0.5)),
        ("f1_macro", ("f1_macro", 0.5), ("f1_macro", 0.5)),
    ],
)
def test_each_probe_is_summarised_on_a_metric_that_it_has(tmp_path, wanted, coded, cross_validated):
    scores = make_scores([Model(steps=[None], layers=[4])], probes={"z": "mlp", "a": "cv"})
    summary = summarise(tmp_path, scores, wanted)
    assert [(row["metric"], round(row["chance"], 4)) for row in summary] == [coded, cross_validated]
    assert [row["final"] for row in summary] == [scores[coded[0]].iloc[0], scores[cross_validated[0]].iloc[1]]


@pytest.mark.parametrize("shares", [(0.3, 0.3, 0.4), (0.9, 0.07, 0.03), (0.24, 0.55, 0.21)])
def test_chance_for_weighted_f1_is_the_best_of_all_blind_guessers(shares):
    rates = [(a, b, 100 - a - b) for a, b in itertools.product(range(101), repeat=2) if a + b <= 100]
    best = max(sum(p * 2 * p * q / (100 * p + q) for p, q in zip(shares, r, strict=True)) for r in rates)
    assert blind_weighted_f1(shares) == pytest.approx(best, abs=2e-4)
