"""Every causal and masked type that transformers registers, against plain passes over one sentence at a time."""

import numpy as np
import pytest
import torch

from probesweep import ProbesweepError
from probesweep.models.embedding import embed
from probesweep.models.files import read_json
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import load_model
from probesweep.models.shape import Shape
from support import subwords
from support.architectures import CONTEXT, TYPES, tiny_model

TEXTS = ["the cat sees a dog", "the cats see a dog", "the cat sees a cat", "a dog"]
SAMPLE = {"gpt_neox", "mixtral", "mpt", "mamba", "recurrent_gemma", "roberta", "modernbert"}
# These keep several streams for each token, or no state for each token and layer.
SEVERAL_STREAMS = ("deepseek_v4", "gemma3n_text", "hy_v4", "qwen4")
REFUSED = {"mllama": "cannot be probed by layer", "funnel": "Cannot load", "perceiver": "Is it a text model"}
# These give vectors but no sentence scores. Each has whether its layers are causal, and the reason.
WITHOUT_SCORES = {
    ("causal", "cpmant"): (False, "attention does not suit"),
    ("causal", "prophetnet"): (True, "no causal or masked head"),
    ("causal", "xlnet"): (False, "no causal or masked head"),
    **{("masked", kind): (False, "no causal or masked head") for kind in ("bart", "mbart", "mvp")},
    ("masked", "mra"): (True, "attention does not suit"),  # Without its CUDA kernel, its attention gives zeros.
}


@torch.no_grad()
def plain_logits(model, ids):
    return model(input_ids=torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)


def plain_score(model, head, ids, mask):
    if head == "causal":
        return sum(plain_logits(model, ids[:-1])[range(len(ids) - 2), ids[1:-1]].tolist())
    places = range(1, len(ids) - 1)
    return sum(plain_logits(model, [*ids[:n], mask, *ids[n + 1 :]])[n, ids[n]].item() for n in places)


def sees_later_tokens(model):
    one, other = (plain_logits(model, [5, 6, 7, *end]) for end in ([8, 9, 10], [11, 12, 13]))
    return bool((one[:3] - other[:3]).abs().max() > 1e-3 * (one[3:] - other[3:]).abs().max())


@pytest.mark.parametrize(
    ("head", "kind"), [pytest.param(*entry, marks=[] if entry[1] in SAMPLE else pytest.mark.sweep) for entry in TYPES]
)
def test_a_type_is_read_like_plain_transformers_or_refused(head, kind, tmp_path):
    model, tokenizer = tiny_model(head, kind), subwords.tokenizer("wordpiece")
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    if kind in REFUSED or kind.startswith(SEVERAL_STREAMS):
        with pytest.raises(ProbesweepError, match=REFUSED.get(kind, "cannot be probed by layer")):
            load_model(tmp_path, with_head=True)
        return
    loaded = load_model(tmp_path, with_head=True)
    assert not [warning for warning in loaded.warnings if "tokenizer.json" not in warning]
    is_causal, no_head = WITHOUT_SCORES.get((head, kind)) or (not sees_later_tokens(model), None)
    assert loaded.causal == is_causal

    result = embed(loaded, [*TEXTS, "a dog " * CONTEXT], "mean", threads=2)
    # Recurrent models, and those with relative positions, may have no limit.
    has_limit = CONTEXT in [
        value for key, value in model.config.get_text_config().to_dict().items() if "dim" not in key
    ]
    assert result.truncated == has_limit
    assert np.isfinite(result.vectors).all()
    alone = embed(loaded, TEXTS[-1:], "mean").vectors[:, 0]
    np.testing.assert_allclose(result.vectors[:, len(TEXTS) - 1], alone, atol=1e-3 * np.abs(alone).max())
    # Without the head another class is loaded, and planning reads the depth from the config alone.
    np.testing.assert_allclose(embed(load_model(tmp_path), TEXTS[-1:], "mean").vectors[:, 0], alone, atol=1e-4)
    assert Shape.from_config(read_json(tmp_path / "config.json"), kind).n_layers == len(alone) - 1

    if no_head:
        assert no_head in loaded.no_head
        return
    expected = [plain_score(model, head, ids, tokenizer.mask_token_id) for ids in tokenizer(TEXTS).input_ids]
    scores = sentence_scores(loaded, TEXTS, threads=2)
    np.testing.assert_allclose(scores["causal" if head == "causal" else "pll"], expected, rtol=1e-4)
