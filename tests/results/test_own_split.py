import pandas as pd
import pytest

from probesweep.jobs.write_results import tables
from probesweep.results.metrics import blind_weighted_f1
from support import tiny
from support.project import task


@pytest.mark.parametrize(
    ("metric", "on_test_rows", "on_all_rows"),
    [("accuracy", 0.9, 0.6), ("f1_weighted", blind_weighted_f1([27, 3]), blind_weighted_f1([72, 48]))],
)
def test_chance_is_that_of_the_rows_that_are_scored(metric, on_test_rows, on_all_rows, project):
    pd.DataFrame(
        {
            "text": [text for text, _ in tiny.labelled_sentences(0, 120)],
            "label": [0, 1] * 45 + [0] * 27 + [1] * 3,
            "part": ["train"] * 90 + ["test"] * 30,
        }
    ).to_csv(project.folder / "a.csv", index=False)
    project.study.update(
        models=["other"],
        tasks=[task("a") | {"split": "part"}],
        layers=[1],
        probes=["paper", "ridge", "cv-simple"],
        controls=["shuffled_labels"],
        figures={"metric": metric},
    )
    scores = project.run_here()
    tables(project.resolved(), project.results)

    assert scores.query("probe_kind != 'cv'").accuracy_prior.tolist() == [0.9] * 4
    summary = pd.read_parquet(project.results / "summary.parquet")
    assert summary.chance.tolist() == pytest.approx([on_test_rows, on_test_rows, on_all_rows])
