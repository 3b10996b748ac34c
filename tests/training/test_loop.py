"""Checkpoints, held-out loss, and resuming."""

import shutil

import pytest
import torch
import transformers

from probesweep import ProbesweepError
from probesweep.formats import read_record
from probesweep.models.loading import load_model
from probesweep.store.locks import folder_hashes
from probesweep.training import HELD_OUT_FILE, loop
from probesweep.training.batches import BATCHES_PER_POOL, held_out_batches, training_batches
from probesweep.training.corpus import Paragraphs
from probesweep.training.objectives import OBJECTIVES
from probesweep.training.reproducibility import seeded
from support import texts


class Killed(BaseException):
    pass


@pytest.fixture
def train(corpus, tmp_path):
    def into(name, recipe, teacher=None):
        loop.train_on_corpus(recipe, corpus, tmp_path / name, tmp_path / f"{name}.resume", teacher)
        return tmp_path / name

    return into


@pytest.fixture(scope="module")
def teacher(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    loop.train_on_corpus(texts.recipe("mlm", save_steps=[0], seed=1), corpus, folder, folder / "resume")
    return load_model(folder / "checkpoint-0", with_head=True)


def steps_taken(monkeypatch, killed_at=None):
    steps, begin = [], loop._CheckpointCallback.on_step_begin

    def counting(self, args, state, *rest, **more):
        steps.append(state.global_step + 1)
        if len(steps) == killed_at:
            raise Killed
        begin(self, args, state, *rest, **more)

    monkeypatch.setattr(loop._CheckpointCallback, "on_step_begin", counting)
    return steps


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_resumed_run_equals_an_unbroken_one(train, teacher, monkeypatch, name):
    recipe, teacher = texts.recipe(name, save_steps=[0, 2, 6], accumulate=2), teacher if name == "distill" else None
    unbroken = folder_hashes(train("unbroken", recipe, teacher))
    steps = steps_taken(monkeypatch, killed_at=5)
    with pytest.raises(Killed):
        train("broken", recipe, teacher)
    run = train("broken", recipe, teacher)
    assert folder_hashes(run) == unbroken
    assert steps == [1, 2, 3, 4, 5, 3, 4, 5, 6]
    assert len({unbroken[f"checkpoint-{step}/model.safetensors"] for step in recipe.save_steps}) == 3
    loaded = load_model(run / "checkpoint-6", with_head=True)
    assert (loaded.head_kind, loaded.warnings) == ("causal" if name == "causal" else "masked", [])
    assert loaded.context == recipe.context


def test_a_run_resumes_between_saved_steps_and_past_a_half_written_state(train, tmp_path, monkeypatch):
    recipe = texts.recipe("mlm", save_steps=[6], precision="bfloat16")
    unbroken = folder_hashes(train("unbroken", recipe))
    monkeypatch.setattr(loop, "RESUME_SECONDS", 0)
    steps = steps_taken(monkeypatch, killed_at=4)
    with pytest.raises(Killed):
        train("broken", recipe)
    (half := tmp_path / "broken.resume/checkpoint-4").mkdir()
    (half / "optimizer.pt").write_text("cut short")
    assert folder_hashes(train("broken", recipe)) == unbroken
    assert steps == [1, 2, 3, 4, 4, 5, 6]


def test_a_finished_run_takes_no_step_unless_it_lost_a_checkpoint(train, monkeypatch):
    recipe, steps = texts.recipe("mlm", save_steps=[1, 2]), steps_taken(monkeypatch)
    whole = folder_hashes(run := train("run", recipe))
    train("run", recipe)
    assert steps == [1, 2]
    shutil.rmtree(run / "checkpoint-1")
    assert folder_hashes(train("run", recipe)) == whole


def test_batches_can_start_at_any_step(corpus, tokenizer):
    objective, paragraphs = OBJECTIVES["mlm_nsp"](texts.recipe("mlm_nsp"), tokenizer), Paragraphs(corpus / "training")
    stream = training_batches(objective, paragraphs)
    wanted = [next(stream) for _ in range(BATCHES_PER_POOL + 4)][-1]
    torch.testing.assert_close(next(training_batches(objective, paragraphs, BATCHES_PER_POOL + 3)), wanted)


def test_the_steps_are_those_of_a_plain_loop(train, corpus, tokenizer):
    recipe = texts.recipe("mlm_nsp", accumulate=2, dropout=0, seed=3)
    objective = OBJECTIVES["mlm_nsp"](recipe, tokenizer)
    with seeded(3):
        model = objective.new_model()
    groups = [
        {"params": [p for p in model.parameters() if (p.dim() > 1) == decays], "weight_decay": 0.01 * decays}
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-6)
    batches = training_batches(objective, Paragraphs(corpus / "training"))
    for step, rate in enumerate([0.005, 0.01, 0.0055, 0.001], 1):
        optimizer.zero_grad()
        (sum(objective.loss(model, next(batches), step) for _ in range(2)) / 2).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
    saved = transformers.AutoModelForPreTraining.from_pretrained(train("run", recipe) / "checkpoint-4")
    torch.testing.assert_close(saved.state_dict(), model.state_dict(), atol=2e-4, rtol=0)


def test_held_out_loss_is_that_of_the_saved_model(train, corpus, tokenizer):
    recipe = texts.recipe("causal", context=32, precision="bfloat16")
    saved = train("run", recipe) / "checkpoint-4"
    model, expected = transformers.AutoModelForCausalLM.from_pretrained(saved), []
    for paragraph in texts.text_of(corpus / "text.txt").held_out.values():
        ids = tokenizer(paragraph, return_tensors="pt").input_ids
        expected.append(model(ids, labels=ids).loss.item() * (ids.numel() - 1))
    found = read_record(saved / HELD_OUT_FILE)["losses"]["next_token"]
    assert found == {"nats": pytest.approx(expected, rel=1e-4), "predictions": [25] * len(expected)}


def test_held_out_masks_are_the_same_for_every_seed(corpus, tokenizer):
    one, other = (OBJECTIVES["mlm"](texts.recipe("mlm", seed=seed), tokenizer) for seed in (0, 1))
    paragraphs = Paragraphs(corpus / "held_out")
    torch.testing.assert_close(held_out_batches(one, paragraphs), held_out_batches(other, paragraphs))


def test_progress_is_logged_without_a_bar(train, caplog, capsys):
    caplog.set_level("INFO", "probesweep")
    train("run", texts.recipe("mlm_sop"))
    assert "step 4/4" in caplog.text
    assert "held-out loss: masked_token" in caplog.text
    assert "\r" not in "".join(capsys.readouterr())


def test_a_run_that_diverges_saves_nothing_of_it(train, tmp_path):
    with pytest.raises(ProbesweepError, match="Lower `learning_rate`"):
        train("run", texts.recipe("mlm", learning_rate=1e30))
    assert not (tmp_path / "run/checkpoint-4").exists()


def test_a_teacher_with_a_shorter_context_is_refused(train, teacher):
    with pytest.raises(ProbesweepError, match="reads at most 24 tokens"):
        train("run", texts.recipe("distill", context=32), teacher)
