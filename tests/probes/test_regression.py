import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import probesweep
from probesweep import ProbesweepError, compare_cells, fit_probe, score
from probesweep.probes.fitting import Fitter
from probesweep.probes.kinds import RidgeProbe
from probesweep.probes.probe_input import ProbeInput
from probesweep.probes.ridge_regression import NUMBER_PENALTIES

RIDGE = RidgeProbe(name="ridge")


def planted(rows=300, width=12, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width)).astype(np.float32)
    return x, x[:, 0] + noise * rng.normal(size=rows)


@pytest.mark.parametrize(("rows", "width"), [(90, 10), (60, 100)])
def test_the_fit_is_scikit_learns_at_the_penalty_with_the_least_error_on_left_out_groups(rows, width):
    x, values = planted(rows, width, noise=0.5)
    groups = np.random.default_rng(1).integers(15, size=rows)
    standardized = (x - x.mean(axis=0, dtype=float)) / x.std(axis=0, dtype=float)

    def error(penalty):
        predicted = cross_val_predict(Ridge(penalty), standardized, values, groups=groups, cv=LeaveOneGroupOut())
        return ((predicted - values) ** 2).sum()

    expected = Ridge(min(NUMBER_PENALTIES * width, key=error)).fit(standardized, values).predict(standardized)
    probe = fit_probe(x, values, groups=groups, values=True)
    assert probe.predict(x) == pytest.approx(expected, abs=1e-6)
    assert x @ probe.coef_ + probe.intercept_ == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("has_split", [False, True])
def test_the_metrics_are_those_of_the_held_out_predictions(has_split):
    x, values = planted()
    values = values.round()  # ties
    splits = np.where(np.arange(300) < 200, "train", "test") if has_split else None
    data = ProbeInput(x, values, 0, np.arange(300) // 2, splits=splits)
    rows = slice(200 if has_split else 0, None)
    predicted = Fitter(RIDGE, data).held_out_outputs()[1][rows, 0]
    found = RIDGE.score(data)
    assert found.n == len(predicted)
    assert found.r2 == pytest.approx(r2_score(values[rows], predicted))
    assert found.pearson == pytest.approx(stats.pearsonr(values[rows], predicted).statistic)
    assert found.spearman == pytest.approx(stats.spearmanr(values[rows], predicted).statistic)
    assert found.accuracy is found.compression is None


def test_groups_stay_whole():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 10
    x = rng.normal(size=(40, 60))[groups] + 0.01 * rng.normal(size=(400, 60))
    values = rng.normal(size=40)[groups]
    assert score(x, values, values=True)["r2"] > 0.9
    assert score(x, values, values=True, groups=groups)["r2_low"] < 0


@pytest.mark.parametrize(("unit", "origin"), [(1e-150, 0), (1e150, 0), (1, 1.7e9), (-3, 10)])
def test_the_unit_of_the_values_does_not_matter(unit, origin):
    x, values = planted()
    assert score(x, unit * values + origin, values=True)["r2"] == pytest.approx(
        score(x, values, values=True)["r2"], abs=0.02
    )


def test_vectors_that_are_all_the_same_explain_nothing():
    _, values = planted()
    found = score(np.ones((300, 4)), values, values=True)
    assert found["r2"] == pytest.approx(0, abs=0.002)
    assert abs(found["pearson"]) < 0.05


def test_intervals_cover_the_mean_score():
    draws = [score(*planted(seed=seed), values=True) for seed in range(100)]
    for metric in ("r2", "pearson", "spearman"):
        values, low, high = (np.array([draw[metric + end] for draw in draws]) for end in ("", "_low", "_high"))
        assert np.mean((low <= values.mean()) & (values.mean() <= high)) >= 0.9
        assert np.mean(high - low) < 1.5 * 3.92 * values.std()


def test_a_users_regressor_is_scored_in_the_same_way():
    x, values = planted(noise=0.3)
    assert score(x, values, LinearRegression(), values=True)["r2"] == pytest.approx(
        score(x, values, values=True)["r2"], abs=0.01
    )
    bent = x[:, 0] ** 2
    assert (
        score(x[:, :2], bent, KNeighborsRegressor(), values=True)["r2"] > 0.7 > 0.1 > score(x, bent, values=True)["r2"]
    )


def test_two_regressions_are_compared_by_their_difference():
    x, values = planted()
    good, poor = score(x, values, values=True), score(x[:, 1:], values, values=True)
    compared = compare_cells(good, poor)
    assert compared["difference"] == pytest.approx(good["r2"] - poor["r2"])
    assert compared["difference_low"] > 0.3
    assert compare_cells(good, "chance")["p_value"] < 0.001 < 0.05 < compare_cells(good, good)["p_value"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [2.5] * 300}, "Every row has the value 2.5"),
        ({"labels": [1.0] * 299 + ["high"]}, "item 299 of `labels` is 'high'"),
        ({"labels": [1.0] * 299 + [np.inf]}, "item 299 of `labels` is inf"),
        ({"probe": "logistic"}, "'logistic' cannot predict numbers"),
        ({"values": False}, "pass `values=True`"),
        ({"values": [1.0] * 300}, "`values` must be True or False"),
        ({"ordered": True}, "`ordered` is for classes"),
    ],
)
def test_bad_arguments_are_named(change, message):
    x, values = planted()
    with pytest.raises(ProbesweepError, match=message):
        score(x, **{"labels": values, "values": True} | change)


def test_a_weak_direction_beside_a_dominant_one_is_found():
    rng = np.random.default_rng(0)
    x = 30 * rng.normal(size=(2000, 1)) + 0.1 * rng.normal(size=(2000, 200))
    assert probesweep.score(x, x[:, 0] - x[:, 1], values=True)["r2"] > 0.99
