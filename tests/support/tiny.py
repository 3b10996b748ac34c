"""Real models and tasks, small enough to run in no time."""

import csv
import random

import numpy as np

NOUNS = ["cat", "dog", "bird", "fish", "horse", "mouse"]
VERBS = ["sees", "likes", "chases", "hears"]
WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "the", "a", "big", "small", "old", ".", *NOUNS, *VERBS]
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 32,
    "pad_token_id": 1,
    "bos_token_id": 2,
    "eos_token_id": 3,
}


def save_tokenizer(folder, special_tokens=False, **settings):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if special_tokens:
        tokenizer.post_processor = processors.TemplateProcessing(
            single="[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
        )
    # No pad token, and padding on the left: neither may matter.
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, padding_side="left", **settings).save_pretrained(folder)


def make_model(seed=0, kind="gpt_neox", **sizes):
    """Weights come from NumPy, so that they do not change with how transformers initialises."""
    from transformers import AutoConfig, AutoModel

    return with_fixed_weights(AutoModel.from_config(AutoConfig.for_model(kind, **SIZES | sizes)), seed)


def with_fixed_weights(model, seed):
    import torch

    rng = np.random.RandomState(seed)
    for _, parameter in sorted(model.named_parameters()):
        parameter.data = torch.tensor(rng.normal(0, 0.3, parameter.shape), dtype=torch.float32)
    return model


def save_model(folder, seed=0, kind="gpt_neox", tokenizer=True, **sizes):
    make_model(seed, kind, **sizes).save_pretrained(folder)
    if tokenizer:
        save_tokenizer(folder, special_tokens="bert" in kind)
    return folder


def save_model_with_head(folder, seed=0, kind="gpt_neox"):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM

    masked = "bert" in kind
    model = (AutoModelForMaskedLM if masked else AutoModelForCausalLM).from_config(AutoConfig.for_model(kind, **SIZES))
    with_fixed_weights(model, seed).save_pretrained(folder)
    save_tokenizer(folder, special_tokens=masked, bos_token="[CLS]", mask_token="[UNK]")


def save_run(folder, steps):
    """As the Trainer leaves it, with the tokenizer in the parent folder."""
    for step in steps:
        save_model(folder / f"checkpoint-{step}", seed=step, tokenizer=False)
    save_tokenizer(folder)
    return folder


def labelled_sentences(seed, count=60):
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        label = len(rows) % 2
        adjectives = rng.sample(["big", "small", "old"], rng.randrange(3))
        words = ["the", *adjectives, rng.choice(NOUNS[3 * label : 3 * label + 3]), rng.choice(VERBS)]
        rows[" ".join([*words, "a", rng.choice(NOUNS), "."])] = label
    return list(rows.items())


def save_csv(path, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)


def save_task(path, seed, count=60):
    save_csv(path, [("text", "label"), *labelled_sentences(seed, count)])


def save_pairs(path):
    sentences = [text for text, _ in labelled_sentences(0)]
    save_csv(path, [("good", "bad"), *((text, " ".join(reversed(text.split()))) for text in sentences)])
