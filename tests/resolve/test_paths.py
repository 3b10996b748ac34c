import pytest

from probesweep import ProbesweepError
from probesweep.resolve.resolver import resolve_file


def test_variables_work_in_the_paths_of_a_store_a_model_and_a_tokenizer(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("SCRATCH", str(tmp_path / "scratch"))
    monkeypatch.setenv("MODELS", str(project.folder))
    model = {"name": "m", "source": "$MODELS/other", "tokenizer": "${MODELS}/third"}
    project.study.update(store="$SCRATCH/store", models=[model])
    resolved = resolve_file(project.save())
    assert resolved.store.root == tmp_path / "scratch/store"
    folders = [origin.folder for origin in resolved.checkpoints[0].encoder.origins]
    assert folders == [project.folder / "other", project.folder / "third"]
    monkeypatch.delenv("SCRATCH")
    with pytest.raises(ProbesweepError, match=r"uses \$SCRATCH, which is not set"):
        resolve_file(project.save())


@pytest.mark.parametrize(("folder", "name", "message"), [("{x}", "s", "placeholders"), ("plain", "a<b>", "name: ")])
def test_names_that_snakemake_would_misread_are_refused(folder, name, message, project, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / folder)
    project.study["name"] = name
    with pytest.raises(ProbesweepError, match=message):
        resolve_file(project.save())
