"""tests/stored/ holds what released versions wrote. It must open whole, for good."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from probesweep import ProbesweepError, read_scores
from probesweep.cli import main
from probesweep.formats import read_record
from probesweep.planning.pins import Pins
from probesweep.store.cells import read_cells
from probesweep.store.embeddings import Embeddings
from probesweep.store.locks import read_lock
from probesweep.store.study import load_study
from probesweep.store.tasks import read_rows
from support.project import Project, assert_same_scores

STORED = sorted(Path(__file__).parents[1].glob("stored/format-*"))


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def released(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "released")
    return Project(folder, load_study(folder / "study.yaml").model_dump(mode="json", exclude_unset=True))


def test_every_file_opens(released):
    store = released.store
    for path in store.glob("embeddings/*/*"):
        assert np.isfinite(Embeddings(path).layer(3)).all()
    assert sum(len(read_cells(path)[0]) for path in store.glob("cells/*/*")) == len(released.scores()) == 6
    assert [len(read_rows(path).texts) for path in store.glob("tasks/*")] == [60]
    (lock,) = map(read_lock, store.glob("locks/*"))
    assert Pins.read(released.results, released.folder / "elsewhere").commits == {("lab/tiny", "step7"): lock.commit}
    for path in released.results.glob("*.parquet"):
        assert len(read_scores(path)) == pq.read_metadata(path).num_rows > 0
    assert main(["compare", str(released.results), str(released.results)]) == 0


def test_stored_work_is_found_again(released):
    """Fails if a fingerprint changes while its stage's version stands, which would orphan users' stores."""
    plan = released.plan()
    if plan.stage_versions != read_record(released.results / "provenance.json")["stage_versions"]:
        pytest.skip("a stage's version has been raised since")
    assert not plan.jobs
    stored = pd.read_parquet(released.results / "scores.parquet")
    assert_same_scores(released.run_here()[stored.columns], stored)
    assert not released.plan(seeds=[5]).jobs_of("extract")


def test_a_newer_format_is_refused_and_left_alone(released):
    path = next(released.store.glob("cells/*/*"))
    pq.write_table(pq.ParquetFile(path).read().replace_schema_metadata({"probesweep_format": "999"}), path)
    with pytest.raises(ProbesweepError, match="has format 999"):
        read_cells(path)
    assert path.exists()
