from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer, RoFormerForMaskedLM

import probesweep
from probesweep.training import objectives
from probesweep.training.batches import training_batches
from probesweep.training.corpus import Paragraphs
from probesweep.training.objectives import OBJECTIVES
from probesweep.training.tokenization import ModelInput
from support import texts, tiny

MASKED = ("mlm", "mlm_nsp", "mlm_sop", "cmlm", "distill")


@pytest.mark.parametrize("name", MASKED[:4])
def test_a_loss_is_that_of_the_plain_model_on_one_example_at_a_time(name, corpus, tokenizer):
    torch.manual_seed(0)
    keys = {"projections": 3} if name == "cmlm" else {}
    objective = OBJECTIVES[name](texts.recipe(name, architecture="rotary", mask_share=0.3, **keys), tokenizer)
    model = objective.new_model().eval()
    paragraphs, rng = Paragraphs(corpus / "training"), np.random.default_rng(0)
    examples = [example for n in range(8) for example in objective.examples(paragraphs, n, rng)]
    shortened = tuple(ModelInput(*(field[:-2] for field in one)) for one in examples[0].inputs)
    batch = objective.batch([*examples, examples[0]._replace(inputs=shortened)])
    assert not batch["attention_mask"].all()

    tokens, pairs = [], []
    for n, length in enumerate(batch["attention_mask"].sum(1).tolist()):
        inputs = model.get_input_embeddings()(batch["input_ids"][n, :length])
        types = batch["token_type_ids"][n, :length]
        if name == "cmlm":
            neighbour = batch["neighbour_ids"][n, : batch["neighbour_mask"][n].sum()]
            conditions = model.projection(model.roformer(neighbour[None]).last_hidden_state[0].mean(0))
            inputs, types = torch.cat([conditions.reshape(3, 16), inputs]), torch.tensor([1, 1, 1, *types])
        output = model(inputs_embeds=inputs[None], token_type_ids=types[None], output_hidden_states=True)
        log_p = output.logits[0, -length:].log_softmax(-1)
        tokens += [-log_p[i, label] for i, label in enumerate(batch["labels"][n]) if label != -100]
        if "next_sentence_label" in batch:
            logits = model.pair_classifier(output.hidden_states[-1][0, 0])
            pairs.append(-logits.log_softmax(0)[batch["next_sentence_label"][n]])
    expected = sum(torch.stack(terms).mean() for terms in (tokens, pairs) if terms)
    torch.testing.assert_close(objective.loss(model, batch, 1), expected)


def test_every_masked_objective_is_trained_opened_probed_and_scored(trainee):
    models = [texts.entry(name, name, architecture="rotary", save_steps=[4]) for name in MASKED]
    models[-1]["train"]["teacher"] = "mlm_nsp"
    models.append(texts.entry("bert", "mlm", save_steps=[4]))
    tiny.save_pairs(trainee.folder / "pairs.csv")
    pairs = {"name": "pairs", "file": "pairs.csv", "good": "good", "bad": "bad"}
    trainee.study.update(models=models, tasks=[pairs], analyses=["pair_accuracy"], controls=["untrained"])
    assert not [warning for warning in trainee.provenance()["warnings"] if "tensors" in warning or "head" in warning]
    for table in ("scores", "pair_accuracy"):
        assert set(pd.read_parquet(trainee.results / f"{table}.parquet")["model"]) == {*MASKED, "bert"}

    folders = {c.model: c.encoder.weights.folder for c in trainee.resolved().checkpoints if not c.encoder.untrained}
    assert len(set(folders.values())) == len(models)
    sentences = ["First the cat sees here.", "Then the dog."]
    for name in MASKED:
        model, report = AutoModelForMaskedLM.from_pretrained(folders[name], output_loading_info=True)
        assert isinstance(model, RoFormerForMaskedLM)
        assert not report["missing_keys"]
        tokenizer = AutoTokenizer.from_pretrained(folders[name])
        assert tokenizer.model_max_length == texts.SIZES["context"]
        plain = [model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in sentences]
        expected = torch.stack([output.hidden_states[-1][0].mean(0) for output in plain]).detach()
        np.testing.assert_allclose(probesweep.embed(folders[name], sentences)[-1], expected, atol=1e-5)


@pytest.mark.parametrize("name", MASKED[:4])
def test_skipping_the_last_blocks_unread_positions_changes_no_gradient(name, corpus, tokenizer, monkeypatch):
    objective = OBJECTIVES[name](texts.recipe(name, architecture="rotary", dropout=0), tokenizer)
    model = objective.new_model()
    batch = next(training_batches(objective, Paragraphs(corpus / "training")))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    computed = []
    feed_forward = model.roformer.encoder.layer[-1].intermediate
    feed_forward.register_forward_hook(lambda _, inputs, output: computed.append(output[..., 0].numel()))

    short = torch.autograd.grad(objective.loss(model, batch, 1), weights, allow_unused=True)
    fewer = computed[-1]
    monkeypatch.setattr(objectives, "final_states_only_at", lambda *_: nullcontext())
    whole = torch.autograd.grad(objective.loss(model, batch, 1), weights, allow_unused=True)
    torch.testing.assert_close(short, whole)
    assert 0 < fewer < computed[-1] / 2
