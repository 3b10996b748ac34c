import numpy as np
import pytest

from probesweep.probes.variance import BUCKETS, REPEATS
from probesweep.results.course import course_of, p_value_of_order
from probesweep.results.derive import write_derived_tables
from probesweep.results.estimates import highest
from probesweep.results.folder import ResultsFolder
from probesweep.results.gains import Gains
from probesweep.results.replicates import Replicates
from probesweep.results.schema import read_table
from probesweep.study.figure_options import FigureOptions
from results.synthetic import Model, make_scores, write_folder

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


def noisy(rng, truth, evidence="deviations", error=0.06, persistence=0):
    """The gains of compressions (layers x checkpoints), whose deviations are drawn as their noise is.

    With `persistence`, the sampling noise changes slowly from checkpoint to checkpoint, as in a real run.
    """
    parts = BUCKETS + REPEATS if evidence == "deviations" else BUCKETS
    draws = rng.normal(0, error, (*truth.shape, 1, parts + 1))
    for at in range(1, truth.shape[1]):
        draws[:, at] = persistence * draws[:, at - 1] + (1 - persistence**2) ** 0.5 * draws[:, at]
    seeds = 3 if evidence == "seeds" else 1
    training = rng.normal(0, 0 if evidence == "deviations" else error / 3, (*truth.shape, seeds))
    deviations = np.full((*truth.shape, seeds, BUCKETS + REPEATS), np.nan)
    deviations[..., :parts] = draws[..., 1:] / parts**0.5
    cells = Replicates(truth[..., None] * np.exp(draws[..., 0] + training), deviations, independent=True)
    chance = Replicates(np.ones_like(cells.values), 0 * deviations)
    return Gains.in_bits(cells, chance, classes=2, rows=1000).with_scatter_if_needed()


def rising(times, middle, slope=20):
    """The compression of a code whose saving rises to 0.8 bits, and is half way at `middle`."""
    return 1 / (1 - 0.8 / (1 + np.exp(-slope * (times - middle))))


CASES = [*((evidence, points) for evidence in ("deviations", "seeds") for points in (3, 12, 154)), ("scatter", 40)]


@pytest.mark.parametrize(("evidence", "points"), CASES)
@pytest.mark.parametrize("persistence", [0, 0.95])
def test_flat_curves_seldom_rise_in_any_layer_and_rising_ones_are_learnt(evidence, points, persistence):
    rng = np.random.default_rng(0)

    def courses(curve, count):
        return [course_of(noisy(rng, np.tile(curve, (3, 1)), evidence, 0.06, persistence)) for _ in range(count)]

    flat = courses(np.full(points, 5.0), 60)
    assert np.mean([course.rise_p_value < 0.05 for course in flat]) <= 0.05
    assert {course.shape for course in flat} == {"already_there"}
    assert {course.shape for course in courses(rising(np.linspace(0, 1, points), 0.4), 10)} == {"learnt"}


@pytest.mark.parametrize(
    ("evidence", "points"), [("deviations", 12), ("deviations", 154), ("seeds", 12), ("scatter", 60)]
)
def test_the_interval_holds_the_true_onset_and_is_not_the_whole_run(evidence, points):
    rng, time = np.random.default_rng(1), np.linspace(0, 1, points)
    truth = np.tile(rising(time, 0.3), (4, 1))
    true = (time >= 0.3).argmax()
    onsets = [course_of(noisy(rng, truth, evidence)).onset for _ in range(60)]
    assert all(onset.low < onset.at <= onset.high for onset in onsets)
    assert np.mean([onset.low < true <= onset.high for onset in onsets]) >= 0.95
    assert np.median([time[onset.high] - time[onset.low] for onset in onsets]) < 0.2


@pytest.mark.parametrize("persistence", [0, 0.9])
def test_the_interval_of_the_best_of_many_equal_cells_holds_their_true_value(persistence):
    rng = np.random.default_rng(2)
    bests = [highest(noisy(rng, np.full((3, 5), 2.0), persistence=persistence).estimate) for _ in range(200)]
    assert np.mean([best.low <= 0.5 <= best.high for best in bests]) >= 0.93
    assert np.mean([best.low + best.allowance <= 0.5 for best in bests]) < 0.9
    assert np.mean([best.high - best.low for best in bests]) < 1.35 * 3.92 * 0.06 * 0.5


def test_a_clear_winner_needs_no_allowance():
    assert highest(noisy(np.random.default_rng(3), np.array([[1.0, 2, 9]])).estimate).allowance == 0


@pytest.mark.parametrize("points", [11, 81])
def test_an_order_is_seldom_false_although_one_task_has_more_layers_to_be_lucky_in(points):
    rng, time = np.random.default_rng(4), np.linspace(0, 1, points)

    def share_ordered(middle):
        p_values = []
        for _ in range(100):
            many = course_of(noisy(rng, np.tile(rising(time, 0.4, slope=12), (12, 1)))).onset
            one = course_of(noisy(rng, rising(time, middle)[None])).onset
            p_values.append(min(p_value_of_order(many, time, one, time), p_value_of_order(one, time, many, time)))
        return np.mean(np.array(p_values) < 0.05)

    assert share_ordered(0.4) <= 0.05
    assert share_ordered(0.65) >= 0.9


def test_an_onset_worked_by_hand(tmp_path):
    """The peak saves 0.8 bits. Compressions of 1.65 and 1.7 save 0.39 and 0.41, which is within noise of half."""
    results = derived(tmp_path, one_layer([1, 1.1, 1.65, 1.7, 3, 5, 2]))
    (row,) = stored(results).to_dict("records")
    assert row["peak_high"] == pytest.approx(results.scores["mean_high"].max(), rel=1e-3)
    assert [row[name] for name in ONSET] == [10, 30, 40]
    assert (row["onset_tokens"], row["onset_checkpoint_high"], row["method"]) == (30_000, "step40", "paired")
    assert row["peak_low"] < row["peak"] == 5 < row["peak_high"]


@pytest.mark.parametrize(
    ("values", "course", "onset"),
    [
        ([1, 4, 4, 4, 30], "learnt", 10),  # late polish raises compression most, but saves few bits
        ([1, 1, 5, 1, 1], "learnt_and_lost", 20),
        ([3, 3, 8, 8], "already_there", None),
        ([5, 3, 1], "already_there_and_lost", None),
        ([0.5, 0.8, 1], "never_found", None),
        ([1, 1.02, 1.05], "never_found", None),
        ([3], "untested", None),
    ],
)
def test_the_course_of_a_curve(tmp_path, values, course, onset):
    (row,) = stored(derived(tmp_path, one_layer(values))).to_dict("records")
    assert (row["course"], row["onset_step"]) == (course, onset)


def test_the_gain_counts_from_chance_when_the_probe_starts_below_it(tmp_path):
    assert stored(derived(tmp_path, one_layer([0.2, 1.3, 3])))["onset_step"].item() == 20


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
    assert (onsets["checkpoints"].tolist(), onsets["onset_step"].tolist()) == ([7, 8], [20, 10])


def test_a_family_has_one_onset_whose_interval_grows_with_the_spread_of_its_runs(tmp_path):
    def onsets(paces):
        runs = [Model(f"run-{run}", steps=STEPS, layers=[2], family="f", pace=pace) for run, pace in enumerate(paces)]
        return stored(derived(tmp_path, make_scores(runs, noise=0)), "family_onsets")

    alike, apart = onsets([0.06, 0.06, 0.06]), onsets([0.02, 0.06, 0.18])
    assert alike.loc[0, ["runs", *ONSET]].tolist() == [3, 20, 40, 40]
    assert apart.loc[0, "onset_step_low"] < 20
    assert apart.loc[0, "onset_step_high"] > 40
    assert onsets([1, 1]).empty


def test_one_run_that_learns_is_no_onset_of_its_family(tmp_path):
    scores = make_scores([Model(f"run-{run}", steps=STEPS, layers=[2], family="f") for run in range(3)])
    scores.loc[scores["model"] != "run-0", "compression"] = 1.0
    results = derived(tmp_path, scores)
    assert stored(results)["onset_step"].notna().tolist() == [True, False, False]
    assert stored(results, "family_onsets")["onset_step"].isna().tolist() == [True]
