"""Interchange tasks: from a user's file, from CausalGym, and from the demo's grammar."""

import gzip
import json

import pandas as pd
import pytest
import yaml
from huggingface_hub import constants
from pydantic import ValidationError

from probesweep.errors import ProbesweepError
from probesweep.resolve.task_entries import resolve_task
from probesweep.store.layout import Store
from probesweep.store.task_rows import read_rows, write_rows
from probesweep.study.task_specs import CatalogueTask, FileTask, GrammarTask
from probesweep.tasks.catalogue import catalogue
from probesweep.tasks.grammar import GRAMMAR_FILE
from support import swaps
from support.dataset_hub import StandInDatasetHub


@pytest.fixture
def resolve(tmp_path):
    return lambda spec: resolve_task(spec, Store(tmp_path / "store", "user"), tmp_path)


@pytest.fixture
def read(resolve, tmp_path):
    return lambda rows=None, **keys: resolve(FileTask(**swaps.save(tmp_path / "swaps.jsonl", rows) | keys))


def test_a_row_is_probed_on_its_last_token_with_its_type_and_is_one_group_with_its_mirror_image(read, tmp_path):
    records = swaps.records()
    task = read(records)
    rows = task.rows
    assert (task.pooling, task.regions, task.warnings, rows.start_token) == ("last", 4, [], True)
    assert rows.texts == ["".join(record["base"]).removeprefix("<|endoftext|>") for record in records]
    assert [rows.classes[label] for label in rows.labels] == ["pet", "null"] * 30
    assert rows.groups == [row // 2 for row in range(60)]
    assert (rows.swaps[1].base_next, rows.swaps[1].source[1:]) == (" hears a", records[1]["src"][1:])
    write_rows(tmp_path / "rows.json", rows)
    assert read_rows(tmp_path / "rows.json") == rows


def test_without_a_split_a_third_of_the_groups_is_for_testing(read):
    rows = read().rows
    train, test = rows.train_and_test()
    assert (len(train), len(test)) == (40, 20)
    assert not {rows.groups[row] for row in train} & {rows.groups[row] for row in test}


def test_a_split_column_and_parquet_are_read(resolve, tmp_path):
    pd.DataFrame(swaps.records()).assign(part=["train"] * 30 + ["dev"] * 10 + ["test"] * 20).to_parquet(
        tmp_path / "s.pq"
    )
    task = resolve(FileTask(name="s", file="s.pq", split="part", **swaps.KEYS))
    assert task.rows.train_and_test() == (list(range(30)), list(range(40, 60)))


@pytest.mark.parametrize("key", ["base_label", "src_label", "src", "base"])
def test_every_part_of_a_row_is_in_the_fingerprint(read, key):
    records = swaps.records()
    if key.endswith("label"):
        records[7][key] += " too"
    else:
        records[7][key][1:3] = [records[7][key][1] + records[7][key][2] + " x", ""]
    assert read(records).fingerprint != read().fingerprint


def test_the_start_mark_changes_the_vectors_fingerprint(read):
    assert read(swaps.records(mark="")).examples != read().examples


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"src": ["<|endoftext|>the", " cat"]}, "line 4: the regions do not align: the base has 4 and the source 2"),
        ({"base": "the cat"}, "line 4: the column 'base' must hold a list of regions"),
        ({"base": ["a", None, "b", "c"]}, "line 4: the column 'base' must hold a list of regions"),
        ({"base": ["the", " cat", "", " sees"]}, "line 4: only some sentences begin with"),
        ({"base": ["<|endoftext|>", "", " ", ""]}, "line 4: a sentence is empty"),
        ({"base_label": " sees"}, "line 4: the base and the source have the same next word"),
        ({"base": swaps.records()[3]["src"]}, "line 4: the base and the source have the same sentence"),
        ({"src_label": " "}, "line 4: the column 'src_label' is empty"),
        ({"base_type": "wild"}, "exactly two"),
    ],
)
def test_a_bad_row_is_named(read, change, message):
    records = swaps.records()
    records[3] |= change
    with pytest.raises(ProbesweepError, match=message):
        read(records)


def test_a_no_break_space_in_a_next_word_is_warned_of(read):
    records = swaps.records()
    records[3]["src_label"] = "\N{NO-BREAK SPACE}sees"
    (warning,) = read(records).warnings
    assert "line 4" in warning
    assert "no-break spaces" in warning


def test_a_missing_space_is_warned_of(read):
    records = [record | {"base_label": record["base_label"].strip()} for record in swaps.records()]
    (warning,) = read(records).warnings
    assert "sees' here (60 rows in all)" in warning


@pytest.mark.parametrize(
    ("keys", "message"), [({"source": None}, "Add `source`"), ({"text": "base"}, "`base` and `text` do not go")]
)
def test_the_four_keys_go_together_and_with_no_other_kind_of_task(keys, message):
    with pytest.raises(ValidationError, match=message):
        FileTask(name="s", file="s.jsonl", **swaps.KEYS | keys)


def write_causalgym(folder, suffix=".json"):
    folder.mkdir(parents=True)
    records = [record | {"task": "npi_any_subj-relc"} for record in swaps.records(45)]
    for index, split in enumerate(("train", "dev", "test")):
        rows = [*records[30 * index : 30 * index + 30], records[0] | {"task": "cleft"}]
        with (gzip.open if suffix.endswith("gz") else open)(folder / f"{split}{suffix}", "wt") as stream:
            json.dump(rows, stream)
    return folder


def test_causalgym_comes_from_its_revision_on_the_hub_or_from_the_data_folder(resolve, tmp_path, monkeypatch):
    monkeypatch.delenv("PROBESWEEP_DATA", raising=False)
    with StandInDatasetHub() as hub:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        commit = hub.publish("aryaman/causalgym", "95349c3", write_causalgym(tmp_path / "published"))
        task = resolve(CatalogueTask(name="causalgym_npi_any_subj-relc"))
        assert f"hf://datasets/aryaman/causalgym@{commit}/test.json" in task.sources
        assert (task.n_rows, task.test_counts) == (90, [15, 15])
        hub.commits.clear()
        assert resolve(CatalogueTask(name="causalgym_npi_any_subj_relc")).fingerprint == task.fingerprint

    folder = write_causalgym(tmp_path / "data/causalgym", ".json.gz")
    monkeypatch.setenv("PROBESWEEP_DATA", str(folder.parent))
    assert resolve(CatalogueTask(name="x", task="causalgym_npi_any_subj-relc")).fingerprint == task.fingerprint
    with pytest.raises(ProbesweepError, match="no rows of 'agr_gender'"):
        resolve(CatalogueTask(name="causalgym_agr_gender"))
    (folder / "dev.json.gz").write_bytes((folder / "dev.json.gz").read_bytes()[:99])
    with pytest.raises(ProbesweepError, match=r"dev\.json\.gz: this is not CausalGym's list"):
        resolve(CatalogueTask(name="causalgym_npi_any_subj-relc"))
    (folder / "dev.json.gz").unlink()
    with pytest.raises(ProbesweepError, match=r"lacks dev\.json"):
        resolve(CatalogueTask(name="causalgym_npi_any_subj-relc"))


def test_all_29_tasks_are_read_whole(resolve, real_data):
    names = catalogue()["sources"]["causalgym"]["tasks"]
    tasks = {name: resolve(CatalogueTask(name=f"causalgym_{name}")) for name in names}
    assert len({task.fingerprint for task in tasks.values()}) == 29
    assert {(task.n_rows, tuple(task.test_counts)) for task in tasks.values()} == {(600, (50, 50))}
    assert tasks["cleft"].warnings == ["311 of its 600 sentences repeat another, so a probe can recognise those."]
    assert tasks["npi_any_subj-relc"].warnings == []


def test_the_grammars_sentences_differ_only_in_the_order_of_their_nouns(resolve):
    rows = resolve(GrammarTask(name="g", grammar="gender", pairs=40)).rows
    words = yaml.safe_load(GRAMMAR_FILE.read_text())["words"]
    assert len(set(rows.texts)) == 2 * len(set(rows.groups)) == 80
    for swap, label in zip(rows.swaps, rows.labels, strict=True):
        assert swap.source == [swap.base[index] for index in (0, 3, 2, 1, 4)]
        assert swap.base_next == {"male": " himself", "female": " herself"}[rows.classes[label]]
        assert swap.base[1].strip() in words[f"Noun.singular.{rows.classes[label]}"]
