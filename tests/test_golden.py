"""A stored result is reused as long as its version stands, so its output must stand too.

Every declared result with a version is computed in a small study, and compared with tests/golden.json. After adding
one, or raising a version, record the new output with `UPDATE_GOLDEN=1 pytest tests/test_golden.py`.
"""

import contextlib
import json
import os
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from safetensors.numpy import load_file

import probesweep
from probesweep.probes.kinds import versions as probe_versions
from probesweep.products.drift_sketches import sketch
from probesweep.products.registry import ANALYSES, PRODUCTS
from probesweep.resolve.study_file import Study
from probesweep.results.collect import collect
from probesweep.store.layout import StoreListing
from probesweep.tasks.catalogue import CatalogueEntry, PinnedFile
from probesweep.tasks.rows import from_pairs, sample
from support import swaps, texts, tiny
from support.probe_inputs import make_input
from support.project import Project

GOLDEN = Path(__file__).with_name("golden.json")
TEXTS = [text for text, _ in tiny.labelled_sentences(0)]
OWN_ANALYSES = """
def of_vectors(vectors, labels):
    return {"mean": vectors[labels == labels[0]].mean()}

def of_model(model, tokenizer):
    return [{"parameters": sum(p.numel() for p in model.parameters()), "words": len(tokenizer)}]
"""


def projected(values, count=4):
    """A few numbers that change if any of the values does."""
    array = np.nan_to_num(np.asarray(values, float), nan=-1)
    return (np.random.RandomState(0).normal(size=(count, array.size)) @ array.ravel()).tolist()


def check(name, key, output):
    """`key` has the versions under which `output` must stay the same."""
    golden = json.loads(GOLDEN.read_text())
    if os.environ.get("UPDATE_GOLDEN") and golden.get(name, {}).get("versions") != key:
        golden[name] = {"versions": key, "output": output}
        lines = [f" {json.dumps(case)}: {json.dumps(golden[case])}" for case in sorted(golden)]
        GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert golden.get(name, {}).get("versions") == key, "record it: UPDATE_GOLDEN=1 pytest tests/test_golden.py"
    assert golden[name]["output"]
    for part, expected in golden[name]["output"].items():
        assert output[part] == pytest.approx(expected, rel=2e-4, abs=2e-3), f"{part} changed: raise the version ({key})"


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Three finished studies, each with its tables. Analyses run on fixed weights, which are the same everywhere."""
    project = Project(tmp_path_factory.mktemp("golden"))
    for kind in ("gpt_neox", "bert"):
        for step in (10, 20):
            tiny.save_model_with_head(project.folder / kind / f"checkpoint-{step}", step, kind)
    tiny.save_pairs(project.folder / "pairs.csv")
    texts.save_text(project.folder / "text.txt")
    (project.folder / "golden_analyses.py").write_text(OWN_ANALYSES)
    tiny.save_task(project.folder / "a.csv", seed=0)
    pairs = {"name": "pairs", "file": "pairs.csv", "good": "good", "bad": "bad"}
    project.study.update(tasks=[{"name": "a", "file": "a.csv", "pooling": "last"}, pairs], layers=[1])
    fixed = {
        "models": ["gpt_neox", "bert"],
        "controls": ["bag_of_words", "shuffled_labels", "untrained"],
        "transfer": [{"from": "pairs", "to": "pairs"}],
        "keep_predictions": True,
        "analyses": [
            *(analysis.name for analysis in ANALYSES),
            {"name": "v", "vectors": "golden_analyses:of_vectors"},
            {"name": "m", "model": "golden_analyses:of_model"},
        ],
    }
    objectives = ("mlm", "mlm_nsp", "mlm_sop", "cmlm", "causal")
    trained = [texts.entry(name, name, dropout=0) for name in objectives]
    trained.append(texts.entry("distill", "distill", teacher="mlm", dropout=0))
    intervened = {
        "models": fixed["models"],
        "tasks": [swaps.save(project.folder / "swaps.jsonl"), swaps.save_tagged(project.folder / "tags.jsonl")],
        "analyses": ["interchange", "erasure"],
    }
    finished = []
    for keys in (fixed, {"models": trained, "tasks": [pairs]}, intervened):
        project.run_here(**keys)
        with contextlib.chdir(project.folder):
            resolved = project.resolved(**keys)
            finished.append((resolved, {name: pa.table(table) for name, table in collect(resolved).tables.items()}))
    return finished


def numbers_in_tables(product, tables):
    output = {}
    for name in product.table_names():
        table = tables[name]
        if "control" in table.column_names:
            # Random weights change with how transformers initialises them, and the bag of words has its own version.
            control = table["control"].to_numpy()
            own = (
                control == "bag_of_words"
                if product.name == "bag_of_words"
                else np.isin(control, ["none", "shuffled_labels"])
            )
            table = table.filter(own)
        for field in table.schema:
            if pa.types.is_floating(field.type) or pa.types.is_integer(field.type):
                output[f"{name}.{field.name}"] = projected(table[field.name].to_numpy(), 1)
    return output


def numbers_in_files(products, store):
    values = []
    for product in products:
        if product.checkpoint and product.checkpoint.encoder.untrained:
            continue
        (path,) = product.find(StoreListing(store))
        if path.suffix == ".safetensors":
            values += [projected(tensor) for _, tensor in sorted(load_file(path).items())]
        else:
            # A corpus is whole numbers, so its bytes stay the same.
            arrays = [file for file in sorted(path.rglob("*")) if file.is_file() and file.suffix != ".json"]
            values += [list(zlib.crc32(file.read_bytes()).to_bytes(4)) for file in arrays]
    return {"files": projected(values)}


def versions_behind(product):
    own = {f"{product.name} {product.version}"} if product.version else set()
    if hasattr(product, "setting") or product.name == "drift":
        own.add(f"ridge {probe_versions()['ridge']}")
    return own.union(*map(versions_behind, product.inputs))


# Downloads are held to their hashes, and a built-in task needs real files: see the direct cases below.
COMPUTED = [kind for kind in PRODUCTS if kind.rule not in ("download", "fetch", "task")]


@pytest.mark.parametrize("kind", COMPUTED, ids=lambda kind: kind.name)
def test_a_results_output_changes_only_with_its_version(kind, studies):
    for resolved, tables in studies:
        if products := [product for product in resolved.products.values() if type(product) is kind]:
            first = products[0]
            output = (
                numbers_in_tables(first, tables) if first.table_names() else numbers_in_files(products, resolved.store)
            )
            check(kind.name, ", ".join(sorted(versions_behind(first))), output)
            return
    pytest.fail(f"The studies of this test compute no {kind.name}: add it to one of them.")


def probe_output(name):
    cell = make_input(300, classes=3, group_size=2)
    groups = None if name == "paper" else cell.groups
    score = probesweep.score(cell.x, cell.labels, name, groups=groups, ordered=True)
    output = {
        name: [score[key] for key in ("codelength", "compression_nats", "accuracy", "f1_macro", "qwk") if score[key]]
    }
    # The stored deviations are what intervals and paired tests are made from.
    (probe,) = Study(name="s", models=["m"], tasks=["t"], probes=[name]).probes
    stored = probe.score(make_input(600, classes=3, group_size=2))
    return output | {
        f"{name} deviations": [len(stored.deviations), *projected(stored.deviations + stored.prior_deviations)]
    }


def fitting_output(_):
    """What no study above has: a projection, a regression, and one fit of each kind of probe."""
    cell = make_input(300, classes=3, group_size=2)
    output = {"projection": [probesweep.score(cell.x, cell.labels, {"kind": "ridge", "project": 8})["codelength"]]}
    score = probesweep.score(cell.x, cell.x[:, 0] + cell.labels, groups=cell.groups, values=True)
    output["regression"] = [score["r2"], score["pearson_low"], score["spearman_high"], *projected(score["deviations"])]
    for name in ("ridge", "logistic", "paper", "cv-layers"):
        output[name] = probesweep.fit_probe(cell.x, cell.labels, name).predict_proba(cell.x[:3]).ravel().tolist()
    return output


def task_output(folder):
    files = {
        "zorro": "bad one\ngood one\nbad two\ngood two\n",
        "blimp": "".join(
            json.dumps({"sentence_good": f"good {n}", "sentence_bad": f"bad {n}"}) + "\n" for n in range(9)
        ),
        "humor": "text,humor\n" + "".join(f"text {n},{n % 3 == 0}\n" for n in range(20)),
    }
    output = {"sampling": [*sample(range(1000), 5, "0"), *from_pairs([("a", "b")] * 2).labels]}
    for kind, content in files.items():
        (folder / kind).write_text(content)
        entry = CatalogueEntry(kind=kind, pools=[[PinnedFile(path=kind, url="", sha256="")]], sample=4, rows=8)
        output[kind] = list(bytes.fromhex(entry.build({kind: folder / kind}).digest())[:8])
    return output


def grammar_output(folder):
    from probesweep.study.model_specs import TrainingRecipe
    from probesweep.training.grammar_model import train_on_grammar

    train_on_grammar(TrainingRecipe(save_steps=[3], layers=1, width=16), folder)
    return {"vectors": projected(probesweep.embed(folder / "checkpoint-3", TEXTS))}


def sketch_output(_):
    """A task too large for the exact sketch, and one with more classes than the subspace has directions."""
    products = np.frombuffer(sketch(make_input(1000, 40)).products, "<f2")
    subspace = np.frombuffer(sketch(make_input(1000, 40, classes=20)).subspace, "<f2").astype(float).reshape(40, -1)
    # The projector is free of the directions' signs. Rounding to float16 is noise at a hundredth of it.
    return {"products": projected(products), "subspace": projected(subspace @ np.linalg.pinv(subspace) / 10)}


# What the small studies do not reach, by the name of the result or probe kind whose version covers it.
DIRECT_CASES = {
    "task": task_output,
    "train": grammar_output,
    "drift": sketch_output,
    "predictions": fitting_output,
    "mlp": lambda _: probe_output("paper"),
    "ridge": lambda _: probe_output("ridge"),
    "logistic": lambda _: probe_output("logistic"),
    "cv": lambda _: probe_output("cv-simple") | probe_output("cv-layers"),
}
VERSIONS = {kind.name: kind.version for kind in PRODUCTS} | probe_versions()


@pytest.mark.parametrize("name", sorted({*DIRECT_CASES, *probe_versions()}))
def test_a_computations_output_changes_only_with_its_version(name, tmp_path):
    check(f"{name}, direct", f"{name} {VERSIONS[name]}", DIRECT_CASES[name](tmp_path))
