from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from scipy import stats

from probesweep.interventions.repeated_tokens import repeat_scores, repeated_sequences
from probesweep.interventions.requirements import UnsupportedError
from probesweep.models.loading import load_model
from probesweep.probes.proportions import median
from probesweep.products.induction import summarise
from support import plain_interventions


@pytest.mark.parametrize("kind", ["gpt_neox", "gpt2", "llama", "olmo2", "gemma", "gemma2", "mixtral", "bloom", "opt"])
def test_scores_and_losses_equal_the_definition(kind, models):
    loaded, plain, _ = models(kind)
    before = loaded.model.config._attn_implementation
    sequences = repeated_sequences(loaded, 8, 10)
    table = summarise(repeat_scores(loaded, sequences, threads=2, batch_tokens=100))
    scores, losses = plain_interventions.induction(plain, sequences)
    assert [(row.layer, row.head) for row in table] == [(layer, head) for layer in (1, 2, 3) for head in (0, 1)]
    assert [row.score for row in table] == pytest.approx(scores.ravel(), abs=1e-5)
    assert (table[0].loss_first, table[0].loss_second) == pytest.approx(np.median(losses, axis=0), abs=1e-4)
    assert loaded.model.config._attn_implementation == before


def test_a_head_that_attends_evenly_scores_chance(models):
    loaded, _, _ = models("llama")
    loaded.model.layers[0].self_attn.q_proj.weight.data.zero_()
    row = summarise(repeat_scores(loaded, repeated_sequences(loaded, 8, 10)))[0]
    assert row.score == pytest.approx(row.score_uniform)


def test_a_copy_has_distinct_ordinary_tokens_and_fits_the_context(models):
    loaded, _, _ = models("gpt_neox")
    sequences = repeated_sequences(loaded, 8, 50)
    assert len(set(map(tuple, sequences))) == 8
    for start, *tokens in sequences:
        assert (start, tokens[:15], len(set(tokens))) == (2, tokens[15:], 15)
        assert not set(tokens) & set(loaded.tokenizer.all_special_ids)


def test_a_model_without_attention_is_unsupported(models):
    loaded, _, _ = models("mamba")
    with pytest.raises(UnsupportedError, match="attention weights"):
        repeat_scores(loaded, repeated_sequences(loaded, 8, 10))


@pytest.mark.parametrize("count", [6, 9, 32])
def test_the_medians_interval_is_the_sign_tests(count):
    values = np.random.default_rng(count).normal(size=count)
    assert median(values)[1:] == tuple(stats.quantile_test(values).confidence_interval())


@pytest.mark.hub
def test_pythias_induction_heads_are_found():
    folder = snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "model.safetensors"])
    loaded = load_model(Path(folder), with_head=True)
    table = summarise(repeat_scores(loaded, repeated_sequences(loaded, 32, 50)))
    best = {(row.layer, row.head): row.score for row in sorted(table, key=lambda row: -row.score)[:3]}
    assert best == pytest.approx({(4, 6): 0.92, (4, 5): 0.90, (4, 1): 0.83}, abs=0.02)
    assert table[0].loss_second < table[0].loss_first / 3
