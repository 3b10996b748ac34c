import itertools

import pytest
import torch
from pydantic import ValidationError
from transformers import AutoModelForCausalLM, AutoTokenizer

from probesweep.study.model_specs import TrainingRecipe
from probesweep.tasks.grammar import minimal_pairs, task_names
from probesweep.training.grammar_model import packed_batches, train_on_grammar, word_tokenizer

TINY = TrainingRecipe(save_steps=[0, 1, 2, 40], layers=2, width=16, batch=4, learning_rate=1e-2, warmup_steps=5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "a run"
    train_on_grammar(TINY, folder)
    return folder


def weights(folder, step):
    return (folder / f"checkpoint-{step}" / "model.safetensors").read_bytes()


def load(folder, step):
    return AutoModelForCausalLM.from_pretrained(folder / f"checkpoint-{step}")


def test_each_save_step_has_a_checkpoint_of_its_own(run):
    assert {path.name for path in run.iterdir() if path.is_dir()} == {f"checkpoint-{step}" for step in TINY.save_steps}
    assert len({weights(run, step) for step in TINY.save_steps}) == len(TINY.save_steps)
    config = load(run, 40).config
    assert (config.model_type, config.num_hidden_layers, config.hidden_size) == ("gpt_neox", 2, 16)


def test_the_saved_tokenizer_reads_every_task_word_by_word(run):
    tokenizer = AutoTokenizer.from_pretrained(run)
    assert tokenizer.get_vocab() == word_tokenizer().get_vocab()
    for task in task_names():
        for sentence in itertools.chain(*minimal_pairs(task, 100)):
            words = sentence.lower().replace(".", " .").split()
            assert tokenizer.convert_ids_to_tokens(tokenizer(sentence).input_ids) == words


def test_loss_on_held_out_sentences_falls(run):
    sentences = [good for good, _ in minimal_pairs("subject_verb", 50)]
    inputs = AutoTokenizer.from_pretrained(run)(sentences, padding=True, return_tensors="pt")
    labels = inputs.input_ids.masked_fill(inputs.attention_mask == 0, -100)
    first, last = (load(run, step)(**inputs, labels=labels).loss.item() for step in (0, 40))
    assert last < first - 1


def test_a_rerun_is_identical_and_leaves_the_callers_state_alone(run, tmp_path, capsys, caplog):
    caplog.set_level("INFO", "probesweep")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    random_state = torch.manual_seed(123).get_state()
    try:
        train_on_grammar(TINY, tmp_path)
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(weights(tmp_path, step) == weights(run, step) for step in TINY.save_steps)
    printed = capsys.readouterr()
    assert "step 40/40" in caplog.text
    assert "\r" not in printed.out + printed.err


def test_another_seed_starts_from_other_weights(run, tmp_path):
    train_on_grammar(TINY.model_copy(update={"save_steps": [0], "seed": 1}), tmp_path)
    assert weights(tmp_path, 0) != weights(run, 0)


def test_every_step_has_the_same_number_of_real_tokens():
    tokenizer = word_tokenizer()
    for batch in itertools.islice(packed_batches(TINY, tokenizer), 10):
        is_word = ~torch.isin(batch.tokens, torch.tensor(tokenizer.all_special_ids))
        assert is_word.sum() == TINY.tokens_per_step


def test_a_packed_sentence_is_read_as_if_it_stood_alone(run):
    tokenizer, model = word_tokenizer(), load(run, 40)
    batch = next(packed_batches(TINY, tokenizer))
    ends = (batch.next_tokens == tokenizer.eos_token_id).nonzero()[:, 1]
    second_sentence = slice(ends[0] + 1, TINY.context if ends[1] <= ends[0] else ends[1] + 1)
    packed = model(input_ids=batch.tokens, attention_mask=batch.attention_mask).logits[:1, second_sentence]
    assert packed.shape[1] > 1
    torch.testing.assert_close(packed, model(input_ids=batch.tokens[:1, second_sentence]).logits)


def test_learning_rate_warms_up_then_falls_to_a_tenth():
    recipe = TrainingRecipe(save_steps=[110, 0], learning_rate=1.0, warmup_steps=10)
    assert [recipe.learning_rate_at(step) for step in (1, 10, 60, 110)] == pytest.approx([0.1, 1, 0.55, 0.1])


@pytest.mark.parametrize(
    ("fields", "message"), [({"width": 50}, "multiple of 16"), ({"save_steps": [5, 5]}, "given 2 times")]
)
def test_a_recipe_that_cannot_be_trained_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        TrainingRecipe(**{"save_steps": [0]} | fields)
