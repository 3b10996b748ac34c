import os
import re

import pytest

from probesweep import ProbesweepError, assets
from probesweep.resolve.resolver import resolve_file
from probesweep.resolve.study_file import load_study
from probesweep.study.parsing import parse
from support import tiny

LINES = {"name": "name: s", "models": "models: [EleutherAI/pythia-70m]", "tasks": "tasks: [passive]"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(line="", encoding="utf-8"):
        path = tmp_path / "s.yaml"
        path.write_text("\n".join((LINES | {line.partition(":")[0]: line}).values()), encoding=encoding)
        return path

    return write


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seed: [1]", "line 4: seed: unknown key. Did you mean 'seeds'?"),
        (
            "models:\n  - name: m\n    sorce: x",
            "line 4: models[0].sorce: unknown key. Did you mean 'source'?",
        ),
        ("tasks: [{name: t, flie: x.csv}]", "tasks[0].flie: unknown key. Did you mean 'file'?"),
        ("probes: [{name: paper, epoch: 3}]", "probes[0].epoch: unknown key. Did you mean 'epochs'?"),
        ("probes: [rigde]", "Did you mean 'ridge'?"),
        ("probes: [{name: x, kind: svm}]", "unknown kind 'svm'"),
        ("probes: [{name: ridge, portions: [0.5, 1]}]", "end with 100"),
        ("tasks: [pasive]", "Did you mean 'passive'?"),
        ("tasks: [{name: t, blimp: [wh_iland]}]", "Did you mean 'wh_island'?"),
        ("tasks: [mix, mix]", "the name 'mix' is given 2 times"),
        ("tasks: []", "line 1: `tasks` needs at least one task"),
        ("tasks: [{name: t, file: nowhere.csv}]", "nowhere.csv"),
        ("seeds: [1, 1]", "the seed 1 is given 2 times"),
        ("seeds: [true]", "expected a number"),
        ("seeds: [1:5]", "seeds[0]: expected a valid integer"),
        ("seeds: [512, 143,500]", "line 4: not valid YAML: 143,500 is two numbers"),
        ("models: [{name: m, source: a/b, checkpoints: [1,000]}]", "1,000 is two numbers"),
        ("tasks: [{name: t, dataset: x}]", "dataset: unknown key. Choose from: blimp, file"),
        ("tasks: [{name: t, task: sick, part: all}]", "expected 'train', 'dev' or 'test'"),
        ("tasks: [{name: humor, part: dev}]", "'humor' has no parts"),
        ("tasks: [{name: t, file: $NOT_SET_HERE/t.csv}]", "uses $NOT_SET_HERE, which is not set"),
        ("tasks: [{name: t, file: ~no-such-user/t.csv}]", "Cannot follow the path"),
        ("tasks: [{name: t, file: 'hf://owner/model/t.csv'}]", "Write hf://datasets/"),
        ("seeds: [0]\nseeds: [1]", "line 5: not valid YAML: the key 'seeds' is given twice"),
        ("layers: [7]", "the model has layers 0 to 6"),
        ("layers: [-1]", "such as [1, 6, last]"),
        ("layers_per_job: 0", "a number above 0"),
        ("pooling: cls", "causal model"),
        ("pooling: max", "expected 'mean', 'cls', "),
        ("name: ../x", "a folder in results/"),
        ("name: store", "reserved"),
        ("models: [./missing]", "There is no folder"),
        ("models: [{name: m}]", "needs a `source`"),
        ("models: [{name: m, source: a/b, checkpoints: [5, 5]}]", "the step 5 is given 2 times"),
        (
            "models: [{name: m, source: a/b, checkpoints: {steps: [1, 2], revision: v1}}]",
            "would be named 'v1'",
        ),
        ("models: [{name: m, source: 'a/b-{step}'}]", "needs a step"),
        ("models: [{name: m, source: a/b, checkpoints: [stage1-step9, stage2-step1]}]", "each stage counts"),
        ("models: [{name: m, source: a/b, checkpoints: [step1-tokens9B, step2-tokens1B]}]", "is unclear"),
        ("pin: results/s", "pin the copy"),
        ("pin: .", "is missing"),
        ("layers:\u00a0all\npooling: mean", "no-break spaces"),
        ("figures:\n\tdpi: 50", "Indent with spaces"),
    ],
)
def test_a_mistake_names_its_place_and_cure(line, message, write):
    with pytest.raises(ProbesweepError, match=re.escape(message)) as caught:
        resolve_file(write(line))
    assert "s.yaml" in str(caught.value)


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("", "utf-16"),
        ("name: é", "cp1252"),
        ("name: 2024-13-45", "utf-8"),
        ("tasks: [{name: a?b, task: mix}]", "utf-8"),
    ],
)
def test_what_snakemake_cannot_load_is_refused(line, encoding, write):
    from snakemake.common.configfile import load_configfile

    with pytest.raises(Exception, match=r"decode|month|not valid JSON or YAML"):
        load_configfile(write(line, encoding))
    with pytest.raises(ProbesweepError, match=r"s\.yaml.*(not UTF-8|not valid YAML)"):
        load_study(write(line, encoding))


def test_what_a_released_study_could_say_keeps_its_meaning(write):
    study = load_study(write("keep_weights: yes\nkeep_embeddings: off\nseeds: [0,256,512]\nbatch_tokens: 2_048"))
    assert (study.keep_weights, study.keep_embeddings, study.seeds) == (True, False, [0, 256, 512])
    assert study.batch_tokens == 2048
    merged = load_study(write("models: [&m {name: a, source: a/b, max_length: 9}, {<<: *m, name: b}]"))
    assert [(model.name, model.max_length) for model in merged.models] == [("a", 9), ("b", 9)]


@pytest.mark.parametrize("written", ["$FOLDER/t.csv", "${FOLDER}/t.csv", "~/data/t.csv", "data/cost$US.csv"])
def test_variables_and_the_home_folder_work_in_paths(written, write, tmp_path, monkeypatch):
    monkeypatch.setenv("FOLDER", str(tmp_path / "data"))
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "data").mkdir()
    tiny.save_task(tmp_path / "data" / written.rpartition("/")[2], seed=0)
    assert resolve_file(write(f"tasks: [{{name: t, file: '{written}'}}]")).tasks[0].n_rows == 60


def test_what_yaml_would_misread_stays_as_written(write):
    line = "models: [{name: 007, source: a/b, checkpoints: [0100, {revision: 1.10}]}, {name: no, source: é}]"
    first, second = load_study(write(line, "utf-8-sig")).models
    assert (first.name, second.name, second.source) == ("007", "no", "é")
    assert [(entry.step, entry.revision) for entry in first.checkpoints.steps] == [
        (100, None),
        (None, "1.10"),
    ]


def test_defaults(write):
    study = load_study(write())
    assert [probe.name for probe in study.probes] == ["paper"]
    assert (study.layers, study.pooling, study.seeds, study.controls) == ("all", "mean", [0], [])


@pytest.mark.parametrize("path", sorted(assets.RESOURCES.glob("studies/*.yaml")), ids=lambda path: path.stem)
def test_a_bundled_study_is_named_after_its_file(path):
    assert load_study(path).name == path.stem


def test_the_papers_study(tmp_path):
    plan = resolve_file(assets.ROOT / "config.yaml", {"store": str(tmp_path), "layers_per_job": 1, "controls": []})
    steps = [checkpoint.step for checkpoint in plan.checkpoints[:154]]
    assert steps[:13] == [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 2000]
    assert plan.checkpoints[153].tokens == 143_000 * 2_097_152
    assert sum(len(checkpoint.layers) for checkpoint in plan.checkpoints) == 154 * (7 + 13 + 25)


def test_a_local_run_with_two_equal_steps_is_refused(write, tmp_path):
    for step in (100, 200):
        tiny.save_model(tmp_path / f"run/step{step}")
    with pytest.raises(ProbesweepError, match="step100 and step200 have identical weights"):
        resolve_file(write("models: [run]"))


def test_every_key_is_documented():
    from probesweep.study.base import Section

    def sections(parent):
        return [section for child in parent.__subclasses__() for section in (child, *sections(child))]

    manual = "".join(page.read_text() for page in assets.ROOT.glob("docs/*.md"))
    keys = {field.alias or name for section in sections(Section) for name, field in section.model_fields.items()}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


def test_an_exclusion_that_leaves_nothing_out_is_reported(write):
    checkpoints = "{steps: [0, 256, 512], exclude: ['512', step256, 521]}"
    plan = resolve_file(write(f"models: [{{name: m, source: EleutherAI/pythia-70m, checkpoints: {checkpoints}}}]"))
    assert [checkpoint.step for checkpoint in plan.checkpoints] == [0]
    assert plan.warnings == ["model 'm': `exclude` lists 521, which is none of its checkpoints."]


def test_a_path_that_could_be_two_files_is_refused(write, tmp_path):
    (tmp_path / "inner").mkdir()
    study = write("tasks: [{name: t, file: t.csv}]").replace(tmp_path / "inner/s.yaml")
    tiny.save_task(tmp_path / "inner/t.csv", seed=0)
    assert resolve_file(study).tasks[0].n_rows == 60
    tiny.save_task(tmp_path / "t.csv", seed=1)
    with pytest.raises(ProbesweepError, match="Write the whole path"):
        resolve_file(study)


def test_each_setting_that_changes_vectors_changes_their_fingerprint(write):
    model = {"name": "m", "source": "EleutherAI/pythia-70m"}
    of_model = {"dtype": "bfloat16", "max_length": 9, "tokenizer": "a/b", "checkpoints": [7], "trust_remote_code": True}
    variants = [{}, {"pooling": "last"}, {"tf32": True}, {"batch_tokens": 99}]
    variants += [{"models": [model | {key: value}]} for key, value in of_model.items()]
    assert len({resolve_file(write(), keys).checkpoints[0].encoder.fingerprint for keys in variants}) == len(variants)


def test_studies_of_one_name_in_two_folders_keep_their_transient_files_apart(write, tmp_path, monkeypatch):
    study = write(f"store: {tmp_path}/store")
    first = resolve_file(study).store.transient
    (tmp_path / "second").mkdir()
    monkeypatch.chdir(tmp_path / "second")
    assert resolve_file(study).store.transient != first


def test_an_error_names_its_line_in_a_file_that_can_be_read_only_once():
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as stream:
        stream.write("name: s\nmodels: 3\n")
    with os.fdopen(reading), pytest.raises(ProbesweepError, match="line 2: models"):
        load_study(f"/dev/fd/{reading}")


def test_value_is_text_only_in_a_task(tmp_path):
    (path := tmp_path / "study.yaml").write_text("tasks: [{file: a, value: 007}]\nprobes: [{options: {value: 0.5}}]")
    assert parse(path)[0] == {"tasks": [{"file": "a", "value": "007"}], "probes": [{"options": {"value": 0.5}}]}
