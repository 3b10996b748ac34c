"""The measured error of half precision is the one that a second model in float32 shows."""

import itertools

import numpy as np
import peft
import pytest
import torch

import probesweep
from probesweep.models.embedding import embed
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model
from probesweep.models.rounding import vector_rounding, verdict_rounding
from probesweep.tasks.rows import Examples
from support import tiny
from support.saved import save, save_adapter, with_head
from support.sweeps import sweep

# As many as a sample holds, so that the independent answer needs none.
TEXTS = [f"the {noun} {verb} a dog" for noun, verb in itertools.product(tiny.NOUNS[:4], tiny.VERBS)]
KINDS = ("gpt_neox", "llama", "gpt2", "bert", "mamba", "t5")
DTYPES = ("float32", "bfloat16", "float16")


def plain_error(rounded, exact):
    shares = []
    for found, right in zip(rounded, exact, strict=True):
        spread = np.sqrt(((right - right.mean(0)) ** 2).sum())
        shares.append(np.sqrt(((found - right) ** 2).sum()) / spread if spread > 1e-4 else 0)
    return max(shares)


def assert_measured(folder, dtype, **options):
    half, full = (load_model(folder, dtype=name, with_head=True, **options) for name in (dtype, "float32"))
    before = [parameter.clone() for parameter in half.model.parameters()]
    for pooling in ("mean", "last"):
        expected = plain_error(*(embed(model, TEXTS, pooling).vectors for model in (half, full)))
        assert vector_rounding(half, Examples(TEXTS), pooling, 2)["error"] == pytest.approx(expected, rel=0.01)
    assert vector_rounding(full, Examples(TEXTS), "mean", 2) is None

    if half.head_kind:
        scores = [sentence_scores(model, TEXTS) for model in (half, full)]
        scoring = next(iter(scores[0]))
        rounded, exact = (found[scoring][::2] - found[scoring][1::2] for found in scores)
        measured = verdict_rounding(half, TEXTS, {scoring: scores[0][scoring]}, 2)
        assert measured["changed"] == sum((rounded > 0) != (exact > 0))
        assert measured["margin_error"] == pytest.approx(np.abs(rounded - exact).mean(), rel=0.02)
    assert all(map(torch.equal, before, half.model.parameters()))
    return half


@pytest.mark.parametrize(("kind", "saved", "run"), sweep(itertools.product(KINDS, DTYPES, DTYPES[1:]), every=5))
def test_the_error_is_that_against_the_saved_weights_in_float32(kind, saved, run, tmp_path):
    auto = {"bert": "AutoModelForMaskedLM", "t5": "AutoModelForSeq2SeqLM"}.get(kind, "AutoModelForCausalLM")
    model = with_head(kind, auto).to(getattr(torch, saved))
    model.save_pretrained(tmp_path)
    tiny.save_tokenizer(tmp_path, special_tokens=kind == "bert", mask_token="[UNK]")
    half = assert_measured(tmp_path, run)
    # No float32 copy is kept: the reference is the model itself, or its files.
    assert (half.as_saved.body.dtype if half.as_saved else half.model.dtype) == getattr(torch, saved)


def test_the_error_includes_an_adapter(tmp_path):
    model = with_head()
    base = save(model, tmp_path / "base")
    save_adapter(model, base, tmp_path / "adapter", peft.LoraConfig(r=2, target_modules="all-linear"))
    assert_measured(base, "bfloat16", adapter=tmp_path / "adapter")


def test_experts_are_not_held_twice(tmp_path):
    save(with_head("mixtral", num_key_value_heads=2), tmp_path)
    assert load_model(tmp_path, dtype="bfloat16").as_saved is None
    with pytest.warns(UserWarning, match="is up to .* The true error is larger"):
        probesweep.embed(tmp_path, TEXTS, dtype="bfloat16")


def test_a_sample_of_spans_keeps_their_gaps():
    examples = Examples(["a b c", "d e f"], spans=[(0, 0, 1), (0, 0, 5), (1, 0, 5)], gaps=[(1, 1, 4), (2, 3, 4)])
    sample = examples.take([1, 2])
    assert [sample.span_text(index) for index in range(2)] == ["a c", "d e f"]
    assert sample.character_ranges(1) == [(0, 3), (4, 5)]


def test_the_api_warns_with_the_figure_and_the_cure(tmp_path):
    save(with_head(), tmp_path)
    with pytest.warns(UserWarning, match=r"bfloat16.*16 sampled vectors is up to \d.*Use `dtype: float32`"):
        probesweep.embed(tmp_path, TEXTS, dtype="bfloat16")
    with pytest.warns(UserWarning, match=r"float16.*verdict of \d of 8 sampled pairs.*Use `dtype: float32`"):
        probesweep.score_pairs(tmp_path, TEXTS[::2], TEXTS[1::2], dtype="float16")
    with pytest.warns(UserWarning, match="not measured .it takes two texts"):
        probesweep.embed(tmp_path, TEXTS[:1], dtype="bfloat16")


def test_a_study_warns_once_for_a_model_and_records_each_task(project):
    save(with_head(), project.folder / "lm")
    lines = [f"the {noun} {verb} a dog,the {verb} {noun} a dog" for noun in tiny.NOUNS for verb in (*tiny.VERBS, "old")]
    (project.folder / "pairs.csv").write_text("\n".join(["good,bad", *lines]))
    project.study["tasks"] = [{"name": "order", "file": "pairs.csv", "good": "good", "bad": "bad"}]
    project.study["models"] = [{"name": dtype, "source": "lm", "dtype": dtype} for dtype in DTYPES[:2]]
    project.study["analyses"] = ["pair_accuracy"]
    provenance = project.provenance()
    (warning,) = [warning for warning in provenance["warnings"] if "below the precision" in warning]
    full, half = ([entry["rounding"] for entry in c["input_checks"]] for c in provenance["checkpoints"])
    assert full == [None, None]
    assert warning.startswith("model 'bfloat16' runs in bfloat16")
    assert f"up to {half[0]['error']:.1%}" in warning
    assert f"verdict of {half[1]['changed']} of 20 sampled pairs" in warning


@pytest.mark.hub
def test_bfloat16_is_reported_to_spoil_pythia():
    good = [
        f"The {noun} {verb} those candles." for noun in tiny.NOUNS for verb in ("melted", "dropped", "broke", "moved")
    ]
    bad = [
        f"The {noun} {verb} those candles." for noun in tiny.NOUNS for verb in ("glowed", "fell", "vanished", "came")
    ]
    # Which verdicts change depends on the processor's bfloat16 kernels. The margins move by whole nats.
    with pytest.warns(UserWarning, match=r"of 20 sampled pairs, and moves their margins by [1-9]"):
        probesweep.score_pairs("EleutherAI/pythia-70m", good, bad, dtype="bfloat16")
