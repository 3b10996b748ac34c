"""Training the demo's small GPT-NeoX to predict the next word of the grammar's sentences.

It has its own loop, on the CPU, because stored results depend on these exact weights and Trainer would give others.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import GPTNeoXConfig, GPTNeoXForCausalLM, PreTrainedTokenizerFast

from probesweep.study.model_specs import HEAD_WIDTH, TrainingRecipe
from probesweep.tasks.grammar import training_sentences, vocabulary
from probesweep.training.reproducibility import training_settings

log = logging.getLogger(__name__)

REPORT_EVERY = 100
END = "<|endoftext|>"
PADDING = "<|padding|>"
UNKNOWN = "<|unknown|>"


@dataclass(frozen=True)
class PackedBatch:
    tokens: torch.Tensor  # batch x context
    next_tokens: torch.Tensor  # batch x context
    attention_mask: torch.Tensor  # batch x 1 x context x context


def train_on_grammar(recipe: TrainingRecipe, folder: Path) -> None:
    """Save the tokenizer in `folder`, and the model in `folder/checkpoint-N` at each of the save steps."""
    tokenizer = word_tokenizer()
    last_step = recipe.last_step
    with training_settings(recipe):
        tokenizer.save_pretrained(folder)
        model = _new_model(recipe, tokenizer)
        optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.95), fused=True)
        log.info(
            f"Training a GPT-NeoX of {model.num_parameters():,} parameters on the synthetic grammar: "
            f"{last_step:,} steps of {recipe.tokens_per_step:,} tokens"
        )
        if 0 in recipe.save_steps:
            model.save_pretrained(folder / "checkpoint-0")
        for step, batch in zip(range(1, last_step + 1), packed_batches(recipe, tokenizer), strict=False):
            loss = _take_step(model, optimizer, batch, recipe.learning_rate_at(step))
            progress = f"step {step:>{len(str(last_step))}}/{last_step}  loss {loss:.3f}"
            if step in recipe.save_steps:
                model.save_pretrained(folder / f"checkpoint-{step}")
                log.info("%s  saved checkpoint-%d", progress, step)
            elif step % REPORT_EVERY == 0:
                log.info(progress)


def word_tokenizer() -> PreTrainedTokenizerFast:
    ids = {word: index for index, word in enumerate([END, PADDING, UNKNOWN, *vocabulary()])}
    backend = Tokenizer(models.WordLevel(ids, unk_token=UNKNOWN))
    backend.normalizer = normalizers.Lowercase()
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, pad_token=PADDING, unk_token=UNKNOWN)


def packed_batches(recipe: TrainingRecipe, tokenizer: PreTrainedTokenizerFast) -> Iterator[PackedBatch]:
    """Rows packed with sentences, of which the last is truncated. Each sentence attends only to itself."""
    encode = tokenizer.backend_tokenizer.encode
    sentences = (encode(sentence).ids for sentence in training_sentences(recipe.seed))
    end = tokenizer.eos_token_id
    while True:
        rows = []
        for _ in range(recipe.batch):
            row: list[tuple[int, int, int]] = []  # each token, the next one, and where their sentence starts
            while len(row) < recipe.context:
                ids = next(sentences)
                row += zip(ids, [*ids[1:], end], [len(row)] * len(ids), strict=True)
            rows.append(row[: recipe.context])
        tokens, next_tokens, sentence_starts = torch.tensor(rows).unbind(dim=-1)
        same_sentence = sentence_starts[:, None, :, None] == sentence_starts[:, None, None, :]
        yield PackedBatch(tokens, next_tokens, same_sentence.tril())


def _new_model(recipe: TrainingRecipe, tokenizer: PreTrainedTokenizerFast) -> GPTNeoXForCausalLM:
    config = GPTNeoXConfig(
        vocab_size=len(tokenizer),
        hidden_size=recipe.width,
        intermediate_size=4 * recipe.width,
        num_hidden_layers=recipe.layers,
        num_attention_heads=recipe.width // HEAD_WIDTH,
        bos_token_id=tokenizer.eos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        use_cache=False,
        # SDPA takes a boolean mask as it is. Eager attention would add the mask to the scores.
        attn_implementation="sdpa",
    )
    return GPTNeoXForCausalLM(config)


def _take_step(model: GPTNeoXForCausalLM, optimizer: torch.optim.Optimizer, batch: PackedBatch, rate: float) -> float:
    # Rotary positions are relative, so it does not matter where in its row a sentence starts.
    logits = model(input_ids=batch.tokens, attention_mask=batch.attention_mask).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.next_tokens.flatten())
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0, foreach=True)
    for group in optimizer.param_groups:
        group["lr"] = rate
    optimizer.step()
    return loss.item()
