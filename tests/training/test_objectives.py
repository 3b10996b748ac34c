"""Each objective is the one that it is named after."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForMaskedLM, BertForMaskedLM, RobertaConfig, RobertaForMaskedLM

from probesweep.models.loading import load_model
from probesweep.training.batches import BATCHES_PER_POOL, held_out_batches, training_batches
from probesweep.training.corpus import Paragraphs
from probesweep.training.loop import train_on_corpus
from probesweep.training.objectives import OBJECTIVES
from support import texts
from support.tiny import NOUNS

INPUTS = ("input_ids", "attention_mask", "token_type_ids")


@pytest.fixture
def prepare(corpus, tokenizer):
    def objective_model_and_batches(name, taught_by=None, count=1, **keys):
        torch.manual_seed(0)
        objective = OBJECTIVES[name](texts.recipe(name, **keys), tokenizer, taught_by)
        batches = list(islice(training_batches(objective, Paragraphs(corpus / "training")), count))
        return objective, objective.new_model().eval(), batches

    return objective_model_and_batches


def padded_batch(batches):
    """One whose rows differ in length, so that a fault in the masks would show."""
    return next(batch for batch in batches if len(batch["attention_mask"].sum(1).unique()) > 1)


def unmasked(batch):
    return torch.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])


def sentences_of(tokenizer, ids):
    """The opening word and the noun of each sentence in a row."""
    words = tokenizer.decode(ids, skip_special_tokens=True).replace(".", " . ").split()
    return [(texts.OPENINGS.index(words[n].title()), words[n + 2]) for n in range(0, len(words), 6)]


def test_causal_loss_is_that_of_transformers(prepare):
    objective, model, batches = prepare("causal", count=BATCHES_PER_POOL)
    batch = padded_batch(batches)
    ids, real = batch["input_ids"], batch["attention_mask"]
    expected = model(ids, attention_mask=real, labels=ids.masked_fill(real == 0, -100)).loss
    torch.testing.assert_close(objective.loss(model, batch, 1), expected)


@pytest.mark.parametrize("name", ["mlm", "mlm_nsp", "mlm_sop"])
def test_masked_losses_are_those_of_transformers(prepare, name):
    objective, model, batches = prepare(
        name, count=BATCHES_PER_POOL, context=32 if name != "mlm" else 24, mask_share=0.3
    )
    batch = padded_batch(batches)
    expected = model(**{key: value for key, value in batch.items() if key != "special_tokens_mask"}).loss
    torch.testing.assert_close(objective.loss(model, batch, 1), expected)


def test_tokens_are_masked_replaced_or_left_as_in_bert(prepare, tokenizer):
    counts = Counter()
    for batch in prepare("mlm_nsp", count=20, batch=64)[2]:
        chosen, shown = batch["labels"] != -100, batch["input_ids"]
        is_word = ~torch.isin(unmasked(batch), torch.tensor(tokenizer.all_special_ids))
        assert not (chosen & ~is_word).any()
        counts["words"] += is_word.sum().item()
        counts["chosen"] += chosen.sum().item()
        counts["masked"] += (shown == tokenizer.mask_token_id).logical_and(chosen).sum().item()
        counts["unchanged"] += (shown == batch["labels"]).sum().item()
    assert counts["chosen"] / counts["words"] == pytest.approx(0.15, abs=0.01)
    assert counts["masked"] / counts["chosen"] == pytest.approx(0.8, abs=0.03)
    assert counts["unchanged"] / counts["chosen"] == pytest.approx(0.1, abs=0.02)


def pairs_by_label(batches, tokenizer):
    found = {0: [], 1: []}
    for batch in batches:
        for ids, types, label in zip(
            unmasked(batch), batch["token_type_ids"], batch["next_sentence_label"], strict=True
        ):
            first, second = (sentences_of(tokenizer, ids[types == n]) for n in (0, 1))
            found[label.item()].append((first, second))
    assert len(found[0]) / len(found[1]) == pytest.approx(1, abs=0.2)
    return found


def follows(first, second):
    return second[0] == (first[-1][0] + 1, first[-1][1])


def test_a_false_next_sentence_comes_from_another_paragraph(prepare, tokenizer):
    pairs = pairs_by_label(prepare("mlm_nsp", count=BATCHES_PER_POOL, batch=16)[2], tokenizer)
    assert all(follows(*pair) for pair in pairs[0])
    same_noun = [first[0][1] == second[0][1] for first, second in pairs[1]]
    assert sum(same_noun) / len(same_noun) == pytest.approx(1 / len(NOUNS), abs=0.06)


def test_a_false_order_is_the_same_sentences_swapped(prepare, tokenizer):
    pairs = pairs_by_label(prepare("mlm_sop", count=BATCHES_PER_POOL, batch=16)[2], tokenizer)
    assert all(follows(first, second) for first, second in pairs[0])
    assert all(follows(second, first) for first, second in pairs[1])


def test_cmlm_reads_a_whole_neighbour_from_either_side(prepare, tokenizer):
    sides = Counter()
    for batch in prepare("cmlm", count=BATCHES_PER_POOL)[2]:
        for neighbour, own in zip(batch["neighbour_ids"], unmasked(batch), strict=True):
            neighbour, own = sentences_of(tokenizer, neighbour), sentences_of(tokenizer, own)
            sides[follows(neighbour, own), follows(own, neighbour)] += 1
    assert set(sides) == {(True, False), (False, True)}
    assert sides[True, False] / sides.total() == pytest.approx(0.5, abs=0.1)


def test_cmlm_loss_is_that_of_one_pair_at_a_time(prepare, corpus):
    objective, model, _ = prepare("cmlm", projections=3, mask_share=0.3)
    paragraphs, rng = Paragraphs(corpus / "training"), np.random.default_rng(0)
    batch, terms = objective.batch([e for n in range(8) for e in objective.examples(paragraphs, n, rng)]), []
    assert all(len(batch[mask].sum(1).unique()) > 1 for mask in ("attention_mask", "neighbour_mask"))
    for n, length in enumerate(batch["attention_mask"].sum(1).tolist()):
        neighbour = batch["neighbour_ids"][n, : batch["neighbour_mask"][n].sum()]
        conditions = model.projection(model.bert(neighbour[None]).last_hidden_state[0].mean(0)).reshape(3, 16)
        tokens = model.bert.embeddings.word_embeddings(batch["input_ids"][n, :length])
        logits = model(
            inputs_embeds=torch.cat([conditions, tokens])[None],
            position_ids=torch.tensor([[0, 0, 0, *range(length)]]),
            # Without a mask, transformers would read positions that start over as several packed texts.
            attention_mask=torch.ones(1, 3 + length),
            token_type_ids=torch.tensor([[1, 1, 1, *[0] * length]]),
        ).logits[0, 3:]
        terms += [-logits[i].log_softmax(0)[label] for i, label in enumerate(batch["labels"][n]) if label != -100]
    torch.testing.assert_close(loss := objective.loss(model, batch, 1), torch.stack(terms).mean())
    # The encoder also learns through the sentence vector.
    ends = torch.autograd.grad(loss, [model.projection[0].weight, model.bert.embeddings.word_embeddings.weight])
    assert all(gradient.abs().sum() > 0 for gradient in ends)


def test_a_student_learns_the_text_and_then_its_teacher(prepare, tokenizer):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "intermediate_size": 8}
    teacher = RobertaForMaskedLM(RobertaConfig(vocab_size=len(tokenizer) + 5, initializer_range=1.0, **sizes)).eval()
    objective, model, batches = prepare("distill", teacher, BATCHES_PER_POOL, pretrain_steps=3, mask_share=0.3)
    batch = padded_batch(batches)
    own = model(**{key: batch[key] for key in (*INPUTS, "labels")})
    torch.testing.assert_close(objective.loss(model, batch, 3), own.loss)
    taught = teacher(batch["input_ids"], attention_mask=batch["attention_mask"]).logits[..., : len(tokenizer)]
    expected = -(taught.softmax(-1) * own.logits.log_softmax(-1)).sum(-1)[batch["labels"] != -100].mean()
    torch.testing.assert_close(objective.loss(model, batch, 4), expected)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_objective_spends_the_same_tokens_a_step(prepare, name):
    objective, _, batches = prepare(name, count=BATCHES_PER_POOL, batch=16)
    sizes = [
        sum(batch[key].sum().item() for key in batch if key in ("attention_mask", "neighbour_mask"))
        for batch in batches
    ]
    budget, longest = objective.recipe.tokens_per_step, 2 * objective.recipe.context
    assert 0 <= sum(sizes) - BATCHES_PER_POOL * budget < longest
    assert all(abs(size - budget) < longest for size in sizes)


def test_a_batch_without_a_masked_token_costs_nothing(prepare):
    objective, model, (batch,) = prepare("mlm", mask_share=1e-9)
    assert objective.loss(model, batch, 1) == 0


def test_trained_cmlm_does_better_with_the_true_neighbour(corpus, tokenizer, tmp_path):
    keys = {"width": 32, "batch": 48, "context": 8, "mask_share": 0.3, "projections": 2, "dropout": 0}
    recipe = texts.recipe("cmlm", save_steps=[500], warmup_steps=300, learning_rate=0.005, **keys)
    train_on_corpus(recipe, corpus, tmp_path, tmp_path / "resume")
    objective, saved = OBJECTIVES["cmlm"](recipe, tokenizer), tmp_path / "checkpoint-500"
    model = objective.new_model().eval()
    assert not model.load_state_dict(load_file(saved / "model.safetensors"), strict=False).unexpected_keys
    assert isinstance(AutoModelForMaskedLM.from_pretrained(saved), BertForMaskedLM)
    true, false = [], []
    for batch, _ in held_out_batches(objective, Paragraphs(corpus / "held_out")):
        true += objective.losses(model, batch)["masked_token"].nats.tolist()
        others = {key: batch[key].roll(len(batch[key]) // 2, 0) for key in ("neighbour_ids", "neighbour_mask")}
        false += objective.losses(model, batch | others)["masked_token"].nats.tolist()
    assert sum(true) / len(true) < sum(false) / len(false) - 0.1


def test_a_student_ends_nearer_its_teacher_than_without_distillation(corpus, tokenizer, tmp_path):
    def trained(name, teacher=None, **keys):
        recipe = texts.recipe(name, **{"save_steps": [20, 60], "batch": 8, "dropout": 0} | keys)
        train_on_corpus(
            recipe, corpus, folder := tmp_path / f"{name}-{recipe.seed}", tmp_path / "resume" / folder.name, teacher
        )
        return folder

    teacher = load_model(trained("mlm", seed=1, width=32, save_steps=[15]) / "checkpoint-15", with_head=True)
    runs = trained("distill", teacher, pretrain_steps=20), trained("mlm")
    assert len({(run / "checkpoint-20/model.safetensors").read_bytes() for run in runs}) == 1

    batch = held_out_batches(OBJECTIVES["mlm"](texts.recipe("mlm"), tokenizer), Paragraphs(corpus / "held_out"))[0][0]

    def predictions(model):
        return model(**{key: batch[key] for key in INPUTS}).logits[batch["labels"] != -100].log_softmax(-1)

    target = predictions(teacher.language_model)
    student, alone = (predictions(AutoModelForMaskedLM.from_pretrained(run / "checkpoint-60")) for run in runs)
    assert (target.exp() * (target - student)).sum() < 0.7 * (target.exp() * (target - alone)).sum()
