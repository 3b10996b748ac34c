import statistics
from collections import defaultdict

import pandas as pd
import pyarrow.parquet as pq
import pytest

from probesweep.errors import ProbesweepError
from probesweep.results.derive import write_derived_tables
from probesweep.results.schema import read_table
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder

KEYS = "study model checkpoint step tokens n_layers layer_group pooling dtype task probe probe_kind control"
METRICS = "codelength compression compression_nats accuracy f1_macro f1_weighted qwk"


def derive(folder, scores, **provenance):
    write_derived_tables(write_folder(folder, scores, **provenance), FigureOptions())
    return folder


def plain_quartiles(rows):
    by_layer = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for metric in METRICS.split():
            if row[metric] is not None:
                by_layer[*(row[key] for key in KEYS.split()), metric][row["layer"]].append(row[metric])
    expected = {}
    for key, layers in by_layer.items():
        means = [statistics.mean(seeds) for seeds in layers.values()]
        quartiles = statistics.quantiles(means, method="inclusive") if len(means) > 1 else means * 3
        expected[key] = [*quartiles, len(layers.keys() - {None})]
    return expected


def test_quartiles_match_a_plain_version_whatever_keys_are_null(tmp_path):
    models = [
        Model("deep", 24),
        Model("steps", 2, tokens_per_step=None),
        Model("one", 12, [None], layers=[1, 3, 12]),
    ]
    tasks = [Task(), Task("graded", labels=(5, 3, 2))]
    scores = make_scores(models, tasks, {"r": "ridge", "c": "cv"}, (0, 1, 2), ALL_CONTROLS, noise=0.3)
    derive(tmp_path, scores.sample(frac=0.95, random_state=0))

    table = pq.read_table(tmp_path / "layer_groups.parquet")
    assert table.column_names == [*KEYS.split(), "metric", "median", "q1", "q3", "layers_counted"]
    expected = plain_quartiles(pq.read_table(tmp_path / "scores.parquet").to_pylist())
    assert len(table) == len(expected)
    for row in table.to_pylist():
        key = (*(row[key] for key in KEYS.split()), row["metric"])
        assert [row["q1"], row["median"], row["q3"], row["layers_counted"]] == pytest.approx(expected[key])


def test_the_bag_of_words_is_its_mean_over_seeds_with_no_layers(tmp_path):
    scores = make_scores(seeds=(0, 1, 2), controls=["bag_of_words"])
    scores.loc[scores["control"] == "bag_of_words", "compression"] = [1.0, 2.0, 6.0]
    table = read_table(derive(tmp_path, scores) / "layer_groups.parquet")
    (row,) = table.query("control == 'bag_of_words' and metric == 'compression'").to_dict("records")
    assert (row["q1"], row["median"], row["q3"], row["layers_counted"]) == (3, 3, 3, 0)
    assert pd.isna(row["layer_group"])


@pytest.mark.parametrize("partial", [False, True])
def test_every_derived_table_says_whether_it_is_partial(tmp_path, partial):
    derive(tmp_path, make_scores(probes={"cv": "cv"}), partial=partial)
    for name in ("layer_groups", "summary", "comparison"):
        metadata = pq.read_schema(tmp_path / f"{name}.parquet").metadata
        assert metadata[b"probesweep_partial"] == str(partial).lower().encode()
    for name in ("comparison.md", "comparison.tex", "models.md"):
        assert ("PARTIAL" in (tmp_path / name).read_text()) == partial


def test_a_repeated_cell_is_refused(tmp_path):
    scores = make_scores()
    with pytest.raises(ProbesweepError, match="repeats 1 cell"):
        derive(tmp_path, pd.concat([scores, scores[:1]]))
