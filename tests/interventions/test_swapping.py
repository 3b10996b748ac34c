from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from scipy import stats

from probesweep.interventions import blocks as blocks_module
from probesweep.interventions.blocks import Blocks, blocks_of, trial_inputs
from probesweep.interventions.narrow_head import narrow_head
from probesweep.interventions.requirements import UnsupportedError
from probesweep.interventions.swap_tokens import NO_NEXT_TOKEN, SAME_TOKEN, SHARED_TOKEN, TOO_LONG, tokenize_swaps
from probesweep.interventions.swapping import METHODS, random_direction, swap_effects
from probesweep.models.loading import load_model
from probesweep.products.interchange import summarise, usable_rows
from probesweep.tasks import causalgym
from probesweep.tasks.downloads import find_causalgym
from support import plain_interventions, swaps

CAUSAL = ["gpt_neox", "gpt2", "llama", "olmo2", "gemma", "gemma2", "mixtral", "olmoe", "bloom", "opt", "mamba"]


def table_of(loaded, task, **options):
    train, test = usable_rows(loaded, task, [])
    with blocks_of(loaded, **options) as blocks:
        return summarise(task, test, swap_effects(blocks, train, test, task))


def assert_equals_plain_hooks(table, task, loaded, plain, blocks):
    accuracy, effects = plain_interventions.interchange(plain, blocks, loaded.tokenizer, task, random_direction(16))
    assert {(row.layer, row.region, row.method) for row in table} == set(effects)
    largest = max(float(np.nanmax(np.abs(values))) for values in effects.values())
    assert largest > 0.005
    for row in table:
        expected = effects[row.layer, row.region, row.method]
        assert row.log_odds == pytest.approx(np.nanmean(expected), abs=1e-3 * largest)
        assert (row.rows, row.accuracy) == (np.isfinite(expected).sum(), pytest.approx(accuracy))


@pytest.mark.parametrize("kind", CAUSAL)
def test_every_layer_region_and_method_equals_plain_hooks(kind, models, swap_task):
    loaded, plain, blocks = models(kind)
    task = swap_task()
    table = table_of(loaded, task, threads=2, batch_tokens=300)
    assert_equals_plain_hooks(table, task, loaded, plain, blocks)
    assert {row.region for row in table} == {1, 2, 3}
    assert len({row.rows for row in table}) == 2, "the empty regions are skipped"


def test_without_the_mark_there_is_no_start_token(models, swap_task):
    loaded, plain, blocks = models("gpt_neox")
    task = swap_task(swaps.records(mark=""))
    assert not task.start_token
    assert_equals_plain_hooks(table_of(loaded, task), task, loaded, plain, blocks)


def test_a_tokenizer_that_adds_special_tokens_gives_one_start_token_and_no_end_token(models, swap_task):
    loaded, _, _ = models("gpt_neox")
    adding, _, _ = models("bert")
    expected, _ = tokenize_swaps(loaded, swap_task(), range(4))
    assert [swap.base.ids.count(2) for swap in expected] == [1] * 4
    assert tokenize_swaps(adding, swap_task(), range(4))[0] == expected


def test_a_model_whose_blocks_share_more_than_their_states_is_run_whole(models, swap_task):
    loaded, plain, blocks = models("llama")
    for layers in (loaded.model.layers, blocks):
        kept = []
        layers[0].mlp.register_forward_hook(lambda _, __, output, kept=kept: kept.append(output))
        layers[2].mlp.register_forward_hook(lambda _, __, output, kept=kept: output + kept.pop())
    with blocks_of(loaded) as found:
        assert not found.skips_blocks
    task = swap_task()
    assert_equals_plain_hooks(table_of(loaded, task), task, loaded, plain, blocks)


@pytest.mark.parametrize("kind", CAUSAL)
def test_blocks_before_the_change_do_not_run(kind, models):
    loaded, _, _ = models(kind)
    with blocks_of(loaded) as blocks:
        assert blocks.skips_blocks


def test_memory_is_bounded_by_windows_that_do_not_change_the_result(models, swap_task, monkeypatch):
    loaded, _, _ = models("gpt_neox", num_hidden_layers=8)
    whole = table_of(loaded, swap_task())
    sizes = []
    states = Blocks.states

    def recording(self, sequences):
        joined, starts = states(self, sequences)
        sizes.append(joined.numel())
        return joined, starts

    monkeypatch.setattr(Blocks, "states", recording)
    monkeypatch.setattr(blocks_module, "WINDOW_VALUES", 8000)
    in_windows = table_of(loaded, swap_task())
    assert max(sizes) <= 8000 < sum(sizes) / 5
    assert [row.log_odds for row in in_windows] == pytest.approx([row.log_odds for row in whole], abs=1e-5)


def test_the_model_is_as_it_was_after_an_error(models, swap_task, monkeypatch):
    loaded, _, _ = models("gpt_neox")
    model = loaded.language_model
    loaded.hidden_states(trial_inputs(loaded))  # transformers adds hooks of its own at the first such call

    def state():
        return [(m, vars(m).get("forward"), len(m._forward_hooks), len(m._forward_pre_hooks)) for m in model.modules()]

    before = state()
    monkeypatch.setattr("probesweep.interventions.swapping._changes", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        table_of(loaded, swap_task())
    assert state() == before


def test_a_head_that_mixes_its_logits_stays_whole(models):
    loaded, _, _ = models("gpt_neox")
    with torch.inference_mode():
        with narrow_head(loaded, [7, 11]) as columns:
            assert columns == {7: 0, 11: 1}
        loaded.language_model.register_forward_hook(lambda _, __, out: type(out)(logits=out.logits.cumsum(-1)))
        with narrow_head(loaded, [7, 11]) as columns:
            assert columns == {7: 7, 11: 11}


def test_a_model_that_shares_one_block_is_unsupported(models):
    loaded, _, _ = models("albert")
    with pytest.raises(UnsupportedError, match="outputs of 3 separate blocks"), blocks_of(loaded):
        pass


def test_rows_that_the_tokenizer_cannot_serve_are_counted(models, swap_task):
    loaded, _, _ = models("gpt_neox")
    rows = swaps.records()
    rows[0]["src_label"] = " sees a"
    rows[1]["src_label"] = " unicorn"
    rows[2]["src_label"] = "s"
    rows[3]["src"][2] = " a" * 40
    rows[4]["base"][1:3] = [" ca", "t a"]
    usable, problems = tokenize_swaps(loaded, swap_task(rows), range(6))
    assert problems == {SAME_TOKEN: 1, NO_NEXT_TOKEN: 2, TOO_LONG: 1, SHARED_TOKEN: 1}
    assert [swap.row for swap in usable] == [4, 5]
    assert usable[0].base.region_ends == [1, None, 3, 6]


def test_chance_is_the_best_that_a_fixed_liking_for_words_can_do(models, swap_task):
    loaded, _, _ = models("gpt_neox")
    assert table_of(loaded, swap_task())[0].accuracy_prior == 0.5
    # Both labels are as common as before, but each has its own two next words.
    rows = swaps.records()
    for row in rows[1::2]:
        row.update(base_label=" likes", src_label=" chases")
    warnings = []
    usable_rows(loaded, swap_task(rows), warnings)
    assert "could be right in 100% of the test rows" in warnings[0]
    assert table_of(loaded, swap_task(rows))[0].accuracy_prior == 1


def test_the_interval_is_students_over_mirrored_pairs(models, swap_task):
    loaded, plain, blocks = models("gpt_neox")
    task = swap_task()
    _, effects = plain_interventions.interchange(plain, blocks, loaded.tokenizer, task, random_direction(16))
    (row,) = (row for row in table_of(loaded, task) if (row.layer, row.region, row.method) == (1, 3, "swap"))
    expected = stats.ttest_1samp(effects[1, 3, "swap"].reshape(-1, 2).mean(axis=1), 0).confidence_interval()
    assert (row.log_odds_low, row.log_odds_high) == pytest.approx(expected, abs=1e-5)


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "expected"), [("filler_gap_obj", (0.86, 3.94, 3.91)), ("agr_sv_num_pp", (1.00, 5.39, 5.20))]
)
def test_pythia_gives_the_reference_values(name, expected, real_data):
    folder = snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "model.safetensors"])
    table = table_of(load_model(Path(folder), with_head=True), causalgym.read_task(name, find_causalgym()))
    best = {method: np.zeros(6) for method in METHODS}
    for row in table:
        best[row.method][row.layer - 1] = max(best[row.method][row.layer - 1], row.log_odds)
    assert (table[0].accuracy, best["swap"].mean(), best["means"].mean()) == pytest.approx(expected, abs=0.05)
    assert best["random"].mean() < 0.1
