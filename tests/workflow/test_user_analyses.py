"""A user's own analyses: functions of a layer's vectors, and of a loaded model."""

import contextlib
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import transformers

import probesweep
from probesweep import ProbesweepError
from probesweep.products import user_analyses
from probesweep.results.collect import collect
from support import tiny
from support.project import task

NORMS = """
import numpy as np

def norms(vectors, labels):
    lengths = np.linalg.norm(vectors, axis=1)
    return {"norm": lengths.mean(), "norm_of_ones": lengths[labels == "1"].mean()}
"""
SIZES = """
def sizes(model, tokenizer):
    return [{"matrix": name, "norm": p.norm()} for name, p in model.named_parameters() if p.ndim == 2]
"""
BOTH = [{"name": "norms", "vectors": "my_norms:norms"}, {"name": "sizes", "model": "my_sizes:sizes"}]


@pytest.fixture
def write(monkeypatch):
    """Writes a user's module, and makes this process forget the one that it had imported under that name."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_module(project, name, source):
        (project.folder / f"{name}.py").write_text(source)
        monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.syspath_prepend(project.folder)
        user_analyses._imported.cache_clear()

    return write_module


def tables_of(project):
    project.run_here()
    with contextlib.chdir(project.folder):
        return {name: table.to_pandas() for name, table in collect(project.resolved()).tables.items()}


def test_both_kinds_give_a_table_and_an_edit_reruns_only_that_analysis(finished, write):
    write(finished, "my_norms", NORMS)
    write(finished, "my_sizes", SIZES)
    finished.study["analyses"] = BOTH
    run = finished.run()
    assert (run.work, run.jobs["extract"]) == ((0, 8), 1)

    norms = pd.read_parquet(finished.results / "analyses/norms.parquet")
    assert len(norms) == 8
    with contextlib.chdir(finished.folder):
        found = probesweep.read_vectors("study.yaml", "other", "b", layers=2)
    lengths = np.linalg.norm(found["vectors"][0], axis=1)
    (row,) = norms.query("model == 'other' and task == 'b' and layer == 2").itertuples()
    assert (row.norm, row.norm_of_ones) == pytest.approx((lengths.mean(), lengths[found["labels"] == "1"].mean()))
    sizes = pd.read_parquet(finished.results / "analyses/sizes.parquet").set_index(["model", "matrix"])
    assert sizes.norm["other", "embed_in.weight"] == pytest.approx(tiny.make_model(1).embed_in.weight.norm().item())
    assert set(sizes.loc["run"].step) == {10}

    # The user's own files in that folder outlast every later run.
    own_folder = finished.results / "analyses"
    (own_folder / "notes.txt").write_text("mine")
    shutil.copy(own_folder / "norms.parquet", own_folder / "first_try.parquet")
    write(finished, "my_norms", NORMS.replace("lengths.mean()", "2 * lengths.mean()"))
    run = finished.run()
    assert (run.work, run.jobs["extract"]) == ((0, 8), 0)
    assert "versions changed: analyses/norms" in run.output
    assert pd.read_parquet(finished.results / "analyses/norms.parquet").norm.tolist() == pytest.approx(2 * norms.norm)

    write(finished, "my_sizes", SIZES + "# edited\n")
    assert {product.name for product in finished.plan().missing.products} == {"user_model"}
    finished.study["analyses"] = BOTH[:1]
    assert finished.run().jobs == {"tables": 1}
    assert not (finished.results / "analyses/sizes.parquet").exists()
    assert (finished.results / "previous/analyses/sizes.parquet").exists()
    assert {path.name for path in own_folder.iterdir()} == {"norms.parquet", "notes.txt", "first_try.parquet"}


def test_a_function_that_raises_is_named_and_the_other_results_are_kept(finished, write):
    write(finished, "my_norms", "def norms(vectors, labels):\n    return {'x': 1 / 0}\n")
    finished.study.update(analyses=[BOTH[0], "geometry"], seeds=[0, 1])
    finished.verbose = False
    output = finished.run("tables", ok=False).output
    assert "Error in rule probe" not in output
    assert "task 'a', layer 1: The analysis 'norms' (my_norms:norms) raised ZeroDivisionError at line 2 of" in output
    assert output.count("Failed: run checkpoint-10: task") == output.count("ERROR: ") == 1
    assert "Traceback" not in output
    assert "Traceback" in next(finished.results.glob("logs/probe/**/*.run-2.log")).read_text()
    assert {product.name for product in finished.plan().missing.products} == {"user_vectors"}
    partial = collect(finished.resolved(), partial=True).tables
    assert (len(partial["scores"]), len(partial["geometry"]), len(partial["analyses/norms"])) == (16, 8, 0)


def test_partial_results_have_no_table_of_an_analysis_that_was_removed(finished, write):
    write(finished, "my_norms", NORMS)
    for analyses in (BOTH[:1], []):
        finished.study["analyses"] = analyses
        finished.save()
        finished.cli("partial", "study.yaml")
        assert (finished.results / "partial/analyses/norms.parquet").exists() == bool(analyses)


@pytest.mark.parametrize(
    ("key", "returned", "message"),
    [
        ("vectors", "1.5", "gave 1.5 as a row, but a row is a dictionary"),
        ("vectors", "None", "gave None as a row"),
        ("vectors", "{'mean': a.mean(axis=0)}", r"gave a ndarray of shape \(16,\) for the column 'mean'"),
        ("vectors", "{'kind': 'text'}", "gave a str for the column 'kind', which takes one number"),
        ("vectors", "{'layer': 1}", "gave the column 'layer', which its table has already"),
        ("vectors", "{3: 1}", "a column's name must be text"),
        ("vectors", "exit()", "raised SystemExit"),
        ("model", "{'size': 1}", "must return a list of dictionaries"),
        ("model", "[1, 2]", "gave 1 as a row"),
        ("model", "[{'weights': a.embed_in.weight}]", r"gave a Parameter of shape \(20, 16\)"),
    ],
)
def test_a_result_of_the_wrong_shape_is_refused_by_name(key, returned, message, project, write):
    write(project, "mine", f"def f(a, b):\n    return {returned}\n")
    project.study.update(models=["other"], tasks=[task("a")], analyses=[{"name": "odd", key: "mine:f"}])
    with pytest.raises(ProbesweepError, match=rf"The analysis 'odd' \(mine:f\) .*{message}"):
        project.run_here()
    assert list(project.store.glob("embeddings/*/*"))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "x", "vectors": "absent:f"}, "analysis 'x': Its function 'absent:f' cannot be imported"),
        ({"name": "x", "vectors": "mine:one_argument"}, r"must take two arguments, \(vectors, labels\)"),
        ({"name": "x", "vectors": "json:f"}, r"there is no 'f' in .*json/__init__\.py"),
        ({"name": "x", "vectors": "lazy:f"}, r"'lazy:f' cannot be imported \(ModuleNotFoundError"),
        ({"name": "x", "model": "mine:CONSTANT"}, "is not a function"),
        ({"name": "x", "model": "builtins:None"}, "is not a function"),
        ({"name": "x", "vectors": "mine.f"}, r"line \d+: analyses\[0\].vectors: expected a module and a function"),
        ({"name": "x"}, "needs either `vectors` or `model`"),
        ({"name": "../x", "vectors": "mine:f"}, "becomes a file name"),
        ("geometri", "Did you mean 'geometry'"),
    ],
)
def test_a_bad_entry_is_refused_before_any_job(entry, message, project, write):
    write(project, "mine", "CONSTANT = 3\ndef one_argument(a): ...\n")
    write(
        project,
        "lazy",
        "def __getattr__(name):\n    if name == 'f':\n        import absent\n    raise AttributeError(name)\n",
    )
    project.study["analyses"] = [entry]
    with pytest.raises(ProbesweepError, match=message):
        project.resolved()


def test_a_function_that_changes_its_model_or_vectors_changes_no_other_result(project, write, tmp_path):
    vandals = """
def of_model(model, tokenizer):
    row = {"sum": sum(p.sum() for p in model.parameters())}
    for p in model.parameters():
        p.data.zero_()
    return [row]
again = of_model

def of_vectors(vectors, labels):
    vectors[:] = 0
    labels[:] = "0"
    return {"x": 1}
"""
    write(project, "mine", vandals)
    project.study.update(models=["other"], tasks=[task("a")])
    expected = project.run_here(store=str(tmp_path / "plain"))
    project.study["analyses"] = [
        {"name": "first", "model": "mine:of_model"},
        {"name": "second", "model": "mine:again"},
        {"name": "third", "vectors": "mine:of_vectors"},
    ]
    tables = tables_of(project)
    assert tables["scores"].codelength.tolist() == expected.codelength.tolist()
    assert tables["analyses/first"]["sum"][0] == tables["analyses/second"]["sum"][0] != 0


def test_every_call_starts_with_torchs_usual_settings(finished, write):
    source = """
import torch
torch.set_grad_enabled(False)

def settings(model, tokenizer):
    row = {"grad": torch.is_grad_enabled(), "dtype": str(torch.ones(1).dtype), "device": str(torch.ones(1).device)}
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.float64)
    torch.set_default_device("meta")
    return [row]
"""
    write(finished, "mine", source)
    finished.study["analyses"] = [{"name": "x", "model": "mine:settings"}]
    assert finished.run("tables").jobs["extract"] == 1
    table = pd.read_parquet(finished.results / "analyses/x.parquet")
    assert table[["grad", "dtype", "device"]].to_numpy().tolist() == [[True, "torch.float32", "cpu"]] * 2


@pytest.mark.parametrize("chat_template", [False, True])
def test_a_function_sees_no_file_whose_edit_would_go_unnoticed(chat_template, project, write):
    source = """
def settings(model, tokenizer):
    used = model.generation_config
    return [{"template": str(tokenizer.chat_template), "beams": used.num_beams or 1, "cache": used.use_cache}]
"""
    write(project, "mine", source)
    template = "{{ messages[0].content }}"
    folder = project.folder / "other"
    transformers.GPTNeoXForCausalLM(tiny.make_model(1).config).save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(template)
    (folder / "generation_config.json").write_text('{"num_beams": 7}')
    model = {"name": "other", "source": "other", "chat_template": chat_template}
    project.study.update(models=[model], tasks=[task("a")], analyses=[{"name": "x", "model": "mine:settings"}])
    (row,) = tables_of(project)["analyses/x"].itertuples()
    assert (row.template, row.beams, row.cache) == (template if chat_template else "None", 1, True)


def test_attention_needs_the_eager_implementation_and_no_rows_give_a_warning(project, write):
    source = """
def default(model, tokenizer):
    output = model(**tokenizer("the cat", return_tensors="pt"), output_attentions=True)
    return [{"first_token": weights[0, 0, 0, 0]} for weights in output.attentions]

def eager(model, tokenizer):
    model.set_attn_implementation("eager")
    return default(model, tokenizer)
"""
    write(project, "mine", source)
    analyses = [{"name": name, "model": f"mine:{name}"} for name in ("default", "eager")]
    project.study.update(models=["other"], tasks=[task("a")], analyses=analyses)
    assert tables_of(project)["analyses/eager"].first_token.tolist() == [1, 1, 1]
    with contextlib.chdir(project.folder):
        warnings = [text for text in collect(project.resolved()).warnings if "no rows" in text]
    assert warnings == ["The analysis 'default' (mine:default) returned no rows for a checkpoint of 'other'."]


def test_a_warning_that_every_cell_gives_is_shown_once(finished, write):
    # Libraries use `catch_warnings`, which makes Python forget the warnings that it has shown.
    source = """
import warnings

def noisy(vectors, labels):
    with warnings.catch_warnings():
        warnings.warn("Not " + "converged")
    return {"x": 1}
"""
    write(finished, "mine", source)
    finished.study["analyses"] = [{"name": "x", "vectors": "mine:noisy"}]
    finished.verbose = False
    assert finished.run("tables").output.count("Not converged") == 1
    assert next(finished.results.glob("logs/probe/**/*.run-2.log")).read_text().count("Not converged") == 8


def test_a_function_that_is_edited_while_jobs_wait_is_not_run_under_its_old_fingerprint(project, write):
    write(project, "my_norms", NORMS)
    project.study.update(models=["other"], analyses=BOTH[:1])
    plan = project.plan()
    write(project, "my_norms", NORMS + "# edited\n")
    with pytest.raises(ProbesweepError, match="was edited after this run was launched"):
        project.run_plan(plan)


def test_a_function_gets_each_tasks_own_names_for_its_labels(project, write):
    def save_with_names(file, names):
        rows = pd.read_csv(project.folder / "a.csv")
        rows.assign(label=rows.label.map(names)).to_csv(project.folder / file, index=False)

    def columns_by_task():
        table = tables_of(project)["analyses/counts"].set_index("task")
        return {name: set(row.dropna().filter(like="n_of_").index) for name, row in table.iterrows()}

    write(project, "mine", "def counts(vectors, labels):\n    return {f'n_of_{name}': 1 for name in labels}\n")
    save_with_names("twin.csv", {0: "x", 1: "y"})
    project.study.update(models=["other"], layers=[1], analyses=[{"name": "counts", "vectors": "mine:counts"}])
    project.study["tasks"] = [task("a"), task("twin")]
    assert len({own.fingerprint for own in project.resolved().tasks}) == 1
    assert columns_by_task() == {"a": {"n_of_0", "n_of_1"}, "twin": {"n_of_x", "n_of_y"}}
    save_with_names("twin.csv", {0: "p", 1: "q"})
    assert {product.name for product in project.plan().missing.products} == {"user_vectors"}
    assert columns_by_task()["twin"] == {"n_of_p", "n_of_q"}


def test_a_column_has_the_widest_type_of_its_values(project, write):
    source = """
import numpy as np

def mixed(model, tokenizer):
    return [
        {"text": 16, "real": True, "whole": True, "flag": True, "huge": 2**70, "masked": np.ma.masked_all(3).mean()},
        {"text": "gelu", "real": 1.5, "whole": 2, "flag": False, "huge": 1, "masked": 2.0},
    ]
"""
    write(project, "mine", source)
    project.study.update(models=["other"], tasks=[task("a")], analyses=[{"name": "x", "model": "mine:mixed"}])
    table = tables_of(project)["analyses/x"]
    assert table.text.tolist() == ["16", "gelu"]
    assert [table[column].dtype.kind for column in ("real", "whole", "flag", "huge")] == ["f", "i", "b", "f"]
    assert (table.real.tolist(), table.whole.tolist(), table.huge.tolist()) == ([1, 1.5], [1, 2], [2**70, 1])
    assert table.masked.isna().tolist() == [True, False]
