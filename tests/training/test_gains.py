import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch

from probesweep.formats import read_record
from probesweep.training import HELD_OUT_FILE
from probesweep.training.corpus import Paragraphs
from probesweep.training.held_out import HeldOutText
from probesweep.training.objectives import OBJECTIVES
from support import texts


def measured(name, corpus, tokenizer):
    torch.manual_seed(0)
    objective = OBJECTIVES[name](
        texts.recipe(name, mask_share=0.3) if name != "causal" else texts.recipe(name), tokenizer
    )
    held_out = HeldOutText(objective, Paragraphs(corpus / "held_out"), Paragraphs(corpus / "training"))
    model = objective.new_model().eval()
    return held_out, model, held_out.measure(model)


@pytest.mark.parametrize(("name", "predicted"), [("mlm_nsp", "masked_token"), ("causal", "next_token")])
def test_token_frequencies_cost_what_a_count_of_the_training_text_says(name, predicted, corpus, tokenizer):
    held_out, _, record = measured(name, corpus, tokenizer)
    training = Paragraphs(corpus / "training")
    counts = Counter(training.tokens.tolist())
    if name == "causal":
        # What a model without context would learn: every target of every example, its end token included.
        examples = [e for n in range(len(training)) for e in held_out.objective.examples(training, n, None)]
        counts = Counter(token for example in examples for token in example.inputs[0].ids[1:])
        assert counts[tokenizer.sep_token_id] == len(examples)
    frequencies = np.array([counts[token] + 1.0 for token in range(len(tokenizer))])
    expected = Counter()
    for batch, paragraphs in held_out.batches:
        for n, paragraph in enumerate(paragraphs):
            shown = batch["input_ids"][n, : batch["attention_mask"][n].sum()].tolist()
            targets = batch["labels"][n].tolist() if name != "causal" else shown[1:]
            for token, seen in zip(targets, shown, strict=False):
                # Bayes' rule: the chance of seeing this, for each token that may have stood there.
                likelihoods = np.ones(len(tokenizer))
                if name != "causal" and seen != tokenizer.mask_token_id:
                    likelihoods *= 0.1 / len(tokenizer)
                    likelihoods[seen] += 0.1
                if token != -100:
                    expected[paragraph] -= math.log(
                        frequencies[token] * likelihoods[token] / (frequencies @ likelihoods)
                    )
    found = record["baselines"][predicted]["token_frequencies"]
    assert found == pytest.approx([expected[paragraph] for paragraph in range(len(found))])


def test_a_false_neighbour_comes_from_another_paragraph_and_only_it_changes(corpus, tokenizer):
    held_out, model, record = measured("cmlm", corpus, tokenizer)
    expected = Counter()
    for batch, paragraphs in held_out.batches:
        for n, paragraph in enumerate(paragraphs):
            other = next((m for m in [*range(n, len(paragraphs)), *range(n)] if paragraphs[m] != paragraph), n)
            alone = {key: value[[other if "neighbour" in key else n]] for key, value in batch.items()}
            expected[paragraph] += held_out.objective.losses(model, alone)["masked_token"].nats.sum().item()
    found = record["baselines"]["masked_token"]["false_neighbour"]
    assert found == pytest.approx([expected[paragraph] for paragraph in range(len(found))], rel=1e-5)
    assert found != pytest.approx(record["losses"]["masked_token"]["nats"], rel=1e-4)


def test_the_table_sets_each_loss_against_its_baselines(trainee):
    trainee.study["models"] = [
        texts.entry("teacher", "mlm_nsp", width=32),
        texts.entry("student", "distill", teacher="teacher"),
        texts.entry("another seed", "mlm", seed=1),
        texts.entry("alone", "mlm"),
        texts.entry("no twin", "distill", teacher="teacher", learning_rate=0.02),
    ]
    trainee.provenance()
    gains = pd.read_parquet(trainee.results / "held_out_gain.parquet").set_index(["model", "step", "baseline"])
    losses = pd.read_parquet(trainee.results / "held_out_loss.parquet").set_index(["model", "step", "predicted"])[
        "loss"
    ]
    for (model, step, _), row in gains.iterrows():
        assert row["baseline_loss"] - row["gain"] == pytest.approx(losses[model, step, row["predicted"]])
    assert gains.loc["teacher", 4, "guessing"]["baseline_loss"] == pytest.approx(math.log(2))

    twins = gains.xs("without_teacher", level="baseline")
    assert list(twins.index) == [("student", 0), ("student", 4)]
    assert twins.loc["student", 0]["gain"] == 0
    assert twins.loc["student", 4]["baseline_loss"] == pytest.approx(losses["alone", 4, "masked_token"])

    # The paired interval, against a jackknife over paragraphs.
    folders = {c.model: c.encoder.weights.folder for c in trainee.resolved().checkpoints if c.step == 4}
    alone, student = (
        read_record(folders[name] / HELD_OUT_FILE)["losses"]["masked_token"] for name in ("alone", "student")
    )
    saved, counts = np.subtract(alone["nats"], student["nats"]), np.array(alone["predictions"])
    left_out = ((saved.sum() - saved) / (counts.sum() - counts))[counts > 0]
    half = scipy.stats.t.ppf(0.975, len(left_out) - 1) * math.sqrt(len(left_out) - 1) * left_out.std()
    row = twins.loc["student", 4]
    assert [row["gain"] - row["gain_low"], row["gain_high"] - row["gain"]] == pytest.approx([half, half], rel=0.05)
