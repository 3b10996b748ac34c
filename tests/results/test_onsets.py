import numpy as np
import pytest

from probesweep.probes.variance import BUCKETS, REPEATS
from probesweep.results.derive import write_derived_tables
from probesweep.results.folder import ResultsFolder
from probesweep.results.onsets import acquisition_order, pooled_onsets
from probesweep.results.replicates import Replicates
from probesweep.results.schema import read_table
from probesweep.results.trend import LearningCurve
from probesweep.study.figure_options import FigureOptions
from results.synthetic import Model, Task, make_scores, write_folder

pytestmark = pytest.mark.filterwarnings("error")

STEPS = [0, 10, 20, 40, 80, 160, 320, 640]
ONSET = ["onset_step_low", "onset_step", "onset_step_high"]


def derived(folder, scores, **options):
    write_derived_tables(write_folder(folder, scores, **options), FigureOptions())
    return ResultsFolder(folder)


def stored(results, name="onsets"):
    return read_table(results.path / f"{name}.parquet")


def one_layer(values, **model):
    steps = [10 * index for index in range(len(values))]
    return make_scores([Model(steps=steps, layers=[4], **model)]).assign(compression=np.array(values, float))


def noisy(rng, truth, evidence, error=0.06):
    """A curve whose deviations are drawn as its noise is. Seeds share a part of both, as they share the rows."""
    seeds, parts = 3 if evidence == "seeds" else 1, BUCKETS + REPEATS
    draws = rng.normal(0, error / 2**0.5, (len(truth), 1, parts + 1)) + rng.normal(
        0, error / 2**0.5, (len(truth), seeds, parts + 1)
    )
    deviations = draws[..., 1:] / (BUCKETS if evidence == "seeds" else parts) ** 0.5
    deviations[..., {"deviations": parts, "seeds": BUCKETS, "scatter": 0}[evidence] :] = np.nan
    return Replicates(truth[:, None] * np.exp(draws[..., 0]), deviations, independent=True)


CASES = [*((evidence, points) for evidence in ("deviations", "seeds") for points in (3, 12, 154)), ("scatter", 40)]


@pytest.mark.parametrize(("evidence", "points"), CASES)
def test_flat_curves_seldom_get_an_onset_in_any_layer_and_rising_ones_do(evidence, points):
    rng, layers = np.random.default_rng(0), 3

    def share_with_an_onset(truth, tasks):
        found = [
            LearningCurve(noisy(rng, truth, evidence), "compression", 1, layers).onset() for _ in range(tasks * layers)
        ]
        return np.reshape([onset is not None for onset in found], (tasks, layers)).any(axis=1).mean()

    assert share_with_an_onset(np.full(points, 5.0), 100) <= 0.05
    assert share_with_an_onset(np.linspace(5, 20, points).clip(max=10), 10) == 1


@pytest.mark.parametrize(
    ("evidence", "points"), [("deviations", 12), ("deviations", 154), ("seeds", 12), ("scatter", 60)]
)
def test_the_interval_holds_the_true_onset_and_is_not_the_whole_run(evidence, points):
    rng, time = np.random.default_rng(1), np.linspace(0, 1, points)
    truth = 1 + 4 / (1 + np.exp(-20 * (time - 0.3)))
    true = (truth >= (truth[0] + truth[-1]) / 2).argmax()
    onsets = [LearningCurve(noisy(rng, truth, evidence), "compression", 1).onset() for _ in range(60)]
    assert all(onset.low < onset.at <= onset.high for onset in onsets)
    assert np.mean([onset.low < true <= onset.high for onset in onsets]) >= 0.95
    assert np.median([time[onset.high] - time[onset.low] for onset in onsets]) < 0.3


def test_an_onset_worked_by_hand(tmp_path):
    results = derived(tmp_path, one_layer([1, 1.1, 2.95, 3.05, 4.5, 5, 2]))
    (row,) = stored(results).to_dict("records")
    assert row["peak_high"] == results.scores["mean_high"].max()
    assert [row[name] for name in ONSET] == [10, 30, 40]
    assert (row["onset_tokens"], row["onset_checkpoint_high"], row["method"]) == (30_000, "step40", "paired")
    assert row["peak_low"] < row["peak"] == 5 < row["peak_high"]


def test_the_gain_counts_from_chance_when_the_probe_starts_below_it(tmp_path):
    assert stored(derived(tmp_path, one_layer([0.2, 1.8, 3])))["onset_step"].item() == 20


@pytest.mark.parametrize(("values", "method"), [([3], None), ([0.5, 0.8, 1], "paired"), ([5, 3, 1], "paired")])
def test_nothing_learnt_is_a_row_of_nulls(tmp_path, values, method):
    onsets = stored(derived(tmp_path, one_layer(values)))
    assert onsets[ONSET].isna().all(axis=None)
    assert onsets["method"].dropna().tolist() == ([method] if method else [])


@pytest.mark.parametrize(("seeds", "tested"), [((0,), False), ((0, 1), False), ((0, 1, 2), True)])
def test_a_trained_probe_needs_three_seeds(tmp_path, seeds, tested):
    results = derived(tmp_path, make_scores([Model(steps=STEPS, layers=[2])], probes={"paper": "mlp"}, seeds=seeds))
    scores = results.scores
    assert stored(results)[["method", "p_value", *ONSET]].notna().to_numpy().tolist() == [[tested] * 5]
    assert (
        (scores["compression_low"] <= scores["compression"]) & (scores["compression"] <= scores["compression_high"])
    ).all() == tested


def test_unfinished_cells_are_gaps(tmp_path):
    scores = make_scores([Model(steps=STEPS, layers=[1, 2])], seeds=(0, 1), noise=0)
    unfinished = ((scores["layer"] == 1) & (scores["step"] == 10)) | ((scores["seed"] == 1) & (scores["step"] > 100))
    onsets = stored(derived(tmp_path, scores[~unfinished]))
    assert (onsets["checkpoints"].tolist(), onsets["onset_step"].tolist()) == ([7, 8], [20, 20])


def test_tasks_are_ranked_by_the_onset_of_their_highest_layer(tmp_path):
    tasks = [Task("late", pace=0.1), Task("never", 0), Task("early", pace=5), Task("also early", pace=5)]
    order = acquisition_order(pooled_onsets(derived(tmp_path, make_scores([Model(steps=STEPS)], tasks, noise=0))))
    assert order[["task", "rank", "layer", "onset_step"]].to_numpy().tolist() == [
        ["early", 1, 2, 10],
        ["also early", 1, 2, 10],
        ["late", 3, 2, 160],
    ]


def test_a_family_has_one_onset_whose_interval_grows_with_the_spread_of_its_runs(tmp_path):
    def order(paces):
        runs = [
            Model(f"run-{run}", steps=STEPS, layers=[2], family="small", pace=pace) for run, pace in enumerate(paces)
        ]
        results = derived(tmp_path, make_scores([*runs, Model("other", steps=STEPS, layers=[2])], noise=0))
        return acquisition_order(pooled_onsets(results))

    alike, apart = order([0.25, 0.25, 0.25]), order([0.12, 0.25, 0.5])
    assert alike[["model_or_family", "runs"]].to_numpy().tolist() == [["small", 3], ["other", 1]]
    assert alike.loc[0, ONSET].tolist() == [40, 80, 80]
    assert apart.loc[0, "onset_step_low"] < 40
    assert apart.loc[0, "onset_step_high"] > 80
    assert order([1, 1])["model_or_family"].tolist() == ["run-0", "run-1", "other"]


def test_one_run_that_learns_is_no_onset_of_its_family(tmp_path):
    scores = make_scores([Model(f"run-{run}", steps=STEPS, layers=[2], family="f") for run in range(3)])
    scores.loc[scores["model"] != "run-0", "compression"] = 1.0
    results = derived(tmp_path, scores)
    assert stored(results)["onset_step"].notna().tolist() == [True, False, False]
    assert stored(results, "family_onsets")["onset_step"].isna().tolist() == [True]
