"""Models saved as users save them, and the vectors that plain transformers gives for them."""

import copy
import json

import numpy as np
import peft
import torch
import transformers

import probesweep
from support import tiny
from support.oracles import sentence_by_sentence

TEXTS = [text for text, _ in tiny.labelled_sentences(0, 4)]
TOKENS = [[tiny.WORDS.index(word) for word in text.split()] for text in TEXTS]


def with_head(kind="llama", auto="AutoModelForCausalLM", seed=0, **sizes):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **tiny.SIZES | {"initializer_range": 0.3} | sizes)
    return getattr(transformers, auto).from_config(config).eval()


def save(model, folder, **options):
    model.save_pretrained(folder, **options)
    tiny.save_tokenizer(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_vectors_of(model, vectors, tokens=TOKENS):
    expected = sentence_by_sentence(model.eval(), tokens, "mean")
    np.testing.assert_allclose(vectors, expected, atol=1e-4 * np.abs(expected).max())


def assert_read_as(model, source, **options):
    assert_vectors_of(model, probesweep.embed(source, TEXTS, **options))


def trained(model, config, base, seed=0):
    torch.manual_seed(seed)
    adapted = peft.get_peft_model(copy.deepcopy(model), config)
    adapted.peft_config["default"].base_model_name_or_path = str(base)
    for parameter in adapted.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter) * parameter.requires_grad
    return adapted.eval()


def save_adapter(model, base, folder, config=None, seed=0, tables=False):
    """Returns the merged model."""
    adapted = trained(model, config or peft.LoraConfig(r=2, target_modules="all-linear"), base, seed)
    adapted.save_pretrained(folder, save_embedding_layers=tables)
    return adapted.merge_and_unload()
