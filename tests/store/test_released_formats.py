"""tests/stored/ holds what released versions wrote. It must open whole, for good."""

import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from probesweep import ProbesweepError, read_scores
from probesweep.cli import main
from probesweep.formats import read_record
from probesweep.probes.kinds import versions
from probesweep.products.model_product import read_with_digest
from probesweep.products.registry import ANALYSES
from probesweep.resolve.pins import Pins
from probesweep.resolve.study_file import load_study
from probesweep.store.cells import read_cells
from probesweep.store.embeddings import Embeddings
from probesweep.store.locks import read_lock
from probesweep.store.task_rows import read_rows
from support.project import Project, assert_same_scores

STORED = sorted(Path(__file__).parents[1].glob("stored/format-*"))


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def released(request, tmp_path, hub):
    folder = shutil.copytree(request.param, tmp_path / "released")
    return Project(folder, load_study(folder / "study.yaml").model_dump(mode="json", exclude_unset=True))


def test_every_file_opens(released):
    store = released.store
    for path in store.glob("embeddings/*/*"):
        assert np.isfinite(Embeddings(path).layer(3)).all()
    assert [len(read_cells(path)[0]) for path in store.glob("cells/*/*")] in ([2] * 3, [2] * 5)
    assert len(released.scores()) == 6
    for path in store.glob("likelihoods/*/*"):
        assert len(read_with_digest(path, "likelihoods")["scores"]["causal"]) == 60
    assert [len(read_rows(path).texts) for path in store.glob("tasks/*")] == [60]
    (lock,) = map(read_lock, store.glob("locks/*"))
    assert Pins.read(released.results, released.folder / "elsewhere").commits == {("lab/tiny", "step7"): lock.commit}
    for path in released.results.glob("*.parquet"):
        assert len(read_scores(path)) == pq.read_metadata(path).num_rows
    assert main(["compare", str(released.results), str(released.results)]) == 0


def test_stored_work_is_found_again(released):
    """Fails if a fingerprint changes while its stage's version stands, which would orphan users' stores."""
    assert not released.to_do("extract", seeds=[0, 5])
    stored, before = pd.read_parquet(released.results / "scores.parquet"), released.stored()
    versions_then = read_record(released.results / "provenance.json")["stage_versions"]
    unchanged = [kind for kind, version in versions().items() if versions_then.get(kind) == version]
    scores = released.run_here()
    assert before.items() <= released.stored().items()
    probes_redone = stored[~stored.probe_kind.isin(unchanged)].probe.nunique()
    analyses = [kind for kind in ANALYSES if kind.name in released.study.get("analyses", ()) and kind.rule == "probe"]
    # Format 2 did not record the versions of its analyses, which were all 1.
    analyses_redone = sum(kind.version != versions_then.get(kind.name, 1) for kind in analyses)
    assert len(released.stored()) - len(before) == probes_redone + analyses_redone
    if unchanged:
        same = [table.loc[table.probe_kind.isin(unchanged), stored.columns] for table in (scores, stored)]
        assert_same_scores(*same)


def test_cells_without_the_newer_columns_reach_the_tables_with_nulls_there(released):
    resolved = released.resolved()
    product = next(product for product in resolved.requested if product.name == "scores").with_layers([1, 3])
    path = next(path for path in released.store.glob("cells/*/*") if "accuracy" in pq.read_schema(path).names)
    stored = read_cells(path)[0]
    scores = product.make_tables([product.read([path], resolved.store)], "study", resolved.store)["scores"]
    assert scores["accuracy"].to_pylist() == stored["accuracy"].to_pylist()
    assert scores["bits_saved"].null_count == 2


def test_no_flipped_bit_of_a_cell_file_is_read_as_other_data_or_deletes_it(released):
    path = max(released.store.glob("cells/*/*"), key=lambda path: path.stat().st_size)
    content, (table, record) = path.read_bytes(), read_cells(path)
    aside, rng = path.with_name(f"{path.name}.damaged"), random.Random(0)
    for position in range(0, len(content), 2):
        flipped = bytearray(content)
        flipped[position] ^= 1 << rng.randrange(8)
        path.write_bytes(flipped)
        try:
            read = read_cells(path)
        except ProbesweepError:
            assert (path if path.exists() else aside).read_bytes() == flipped
        else:
            assert (read[0].to_pylist(), read[1]) == (table.to_pylist(), record), position


def test_a_newer_format_is_refused_and_left_alone(released):
    path = next(released.store.glob("cells/*/*"))
    pq.write_table(pq.ParquetFile(path).read().replace_schema_metadata({"probesweep_format": "999"}), path)
    with pytest.raises(ProbesweepError, match="has format 999"):
        read_cells(path)
    assert path.exists()
