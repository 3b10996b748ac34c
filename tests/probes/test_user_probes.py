import sys

import numpy as np
import pytest
from pydantic import TypeAdapter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probesweep
from probesweep.probes import user_probe
from probesweep.probes.kinds import ProbeSpec, probe_class, versions
from probesweep.probes.online_code import shuffled_by_group
from probesweep.probes.probe_input import RandomStream
from probesweep.probes.setting import ProbeSetting
from support.probe_inputs import make_input

CELL = make_input(200, 8, classes=3, signal=2)
CENTROIDS = """
import numpy as np

class Centroids:
    version = {version}

    def __init__(self, sharpness=1):
        self.sharpness = sharpness

    def fit(self, x, labels):
        self.means = np.array([x[labels == label].mean(0) for label in np.unique(labels)])

    def predict_proba(self, x):
        p = np.exp(-{scale} * self.sharpness * ((x[:, None] - self.means) ** 2).sum(2, dtype=float))
        return p / p.sum(1, keepdims=True)
"""


def score(probe, **options):
    return probesweep.score(CELL.x, CELL.labels, probe, **options)


@pytest.fixture
def write_probe(tmp_path, monkeypatch):
    """Puts a module in the working folder, as a new process would find it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(version=1, scale=0.5, **entry):
        (tmp_path / "my_probes.py").write_text(CENTROIDS.format(version=version, scale=scale))
        sys.modules.pop("my_probes", None)
        user_probe._class_and_version.cache_clear()
        return TypeAdapter(ProbeSpec).validate_python({"name": "mine", "kind": "my_probes:Centroids", **entry})

    return write


def test_a_class_in_the_working_folder_scores_after_a_trip_through_json(write_probe):
    measure = ProbeSetting(probe=write_probe(options={"sharpness": 0.9}), seed=0)
    again = ProbeSetting.model_validate_json(measure.model_dump_json())
    assert (again.fingerprint, again.probe.options) == (measure.fingerprint, {"sharpness": 0.9})
    assert again.probe.score(CELL).compression > 2
    assert probe_class("not_installed:Probe").makes_code


def test_the_version_the_source_and_the_options_are_in_the_fingerprint(write_probe):
    changes = [{}, {"version": 2}, {"scale": 0.4}, {"options": {"sharpness": 2}}]
    prints = [write_probe(**change).fingerprint() for change in changes]
    assert len(set(prints)) == 4
    assert write_probe(name="renamed").fingerprint() == prints[0]
    assert " 7 " in versions([write_probe(version=7)])["my_probes:Centroids"]


def test_the_last_block_costs_what_the_classifier_says():
    order = shuffled_by_group(CELL.groups, CELL.rng(RandomStream.ORDER))
    sent, block = order[:100], order[100:]
    p = LogisticRegression(C=0.5).fit(CELL.x[sent], CELL.labels[sent]).predict_proba(CELL.x[block])
    bits = -np.log2((100 * p[np.arange(100), CELL.labels[block]] + 1 / 3) / 101).sum() - np.log2(7 / 8)
    found = score(model := LogisticRegression(C=0.5))
    assert found["blocks"][-1]["bits"] == pytest.approx(bits, rel=1e-4)
    assert found == score({"kind": "sklearn.linear_model:LogisticRegression", "options": {"C": 0.5}})
    assert not hasattr(model, "coef_")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "classifier",
    [
        KNeighborsClassifier,  # refuses fewer than five rows
        LinearDiscriminantAnalysis(),
        RidgeClassifier(),  # gives scores
        OutputCodeClassifier(RidgeClassifier(), code_size=3),  # gives labels
        "sklearn.naive_bayes:GaussianNB",
    ],
)
def test_any_classifier_of_scikit_learn_finds_a_clear_signal(classifier):
    assert score(classifier)["compression"] > 2


def test_a_classifier_that_draws_by_chance_follows_the_seed():
    forest = make_pipeline(StandardScaler(), ExtraTreesClassifier(3))
    assert score(forest) == score(forest) != score(forest, seed=1)


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        (LinearRegression(), "must give labels"),
        (StandardScaler(), "no classifier"),
        (LogisticRegression(C=-1), "failed on .* rows"),
        ("absent_package:Probe", "cannot be imported .*absent_package"),
        ("math:sqrt", "not a class"),
        ({"kind": "sklearn.svm.SVC"}, "as `package:Class`"),
        ({"kind": "sklearn.svm:SVC", "options": {"colour": 1}}, "colour"),
    ],
)
def test_what_is_no_classifier_is_refused(probe, message):
    with pytest.raises(probesweep.ProbesweepError, match=message):
        score(probe)
