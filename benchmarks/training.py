"""Training a rotary masked model of 4 layers and width 128 on one thread, against a plain loop over packed rows."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from benchmarks.common import STORE, must_agree, show, timed
from probesweep.formats import read_record
from probesweep.resolve.training_text import resolve_text
from probesweep.store.layout import Store
from probesweep.study.model_specs import TrainingRecipe
from probesweep.training import HELD_OUT_FILE
from probesweep.training.corpus import Paragraphs, write_corpus
from probesweep.training.loop import train_on_corpus
from probesweep.training.objectives import MaskedLm
from probesweep.training.tokenization import train_tokenizer

STEPS = 384
SETTINGS = {"objective": "mlm", "architecture": "rotary", "text": ["fairytales", "onestop"], "vocabulary": 4096}
SIZES = {"layers": 4, "width": 128, "heads": 2, "context": 64, "batch": 24, "dropout": 0, "learning_rate": 0.0015}


def plain_loop(recipe: TrainingRecipe, corpus: Path) -> float:
    """Rows are cut from the text at random, so none has padding. Returns the mean loss of the last steps."""
    tokenizer: Any = AutoTokenizer.from_pretrained(corpus)
    model = MaskedLm(recipe, tokenizer).new_model()
    tokens = torch.tensor(Paragraphs(corpus / "training").tokens, dtype=torch.long)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)
    losses = []
    for step in range(1, recipe.last_step + 1):
        starts = torch.randint(len(tokens) - recipe.context, (recipe.batch, 1))
        ids = tokens[starts + torch.arange(recipe.context)]
        chosen = torch.rand(ids.shape) < recipe.mask_share
        states = model.base_model(ids.masked_fill(chosen, tokenizer.mask_token_id)).last_hidden_state
        loss = torch.nn.functional.cross_entropy(model.cls(states[chosen]), ids[chosen])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = recipe.learning_rate_at(step)
        optimizer.step()
        losses.append(loss.item())
    return sum(losses[-20:]) / 20


def run() -> None:
    torch.set_num_threads(1)
    recipe = TrainingRecipe.model_validate(SETTINGS | SIZES | {"save_steps": [STEPS]})
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch)
        text = resolve_text(recipe, Store(STORE, "bench"), corpus)
        write_corpus(text, train_tokenizer(text.training(), recipe.vocabulary), corpus)

        def product(steps: int) -> None:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            train_on_corpus(recipe.model_copy(update={"save_steps": [steps]}), corpus, folder, folder / "resume")
            sums = (read_record(folder / f"checkpoint-{steps}" / HELD_OUT_FILE) or {})["losses"]["masked_token"]
            losses.append(sum(sums["nats"]) / sum(sums["predictions"]))

        losses: list[float] = []
        # The first run pays for imports. The second has the cost of starting and of one checkpoint, which is left out.
        _, fixed, whole = (timed(partial(product, steps))[0] for steps in (1, 1, STEPS))
        plain, plain_loss = timed(partial(plain_loop, recipe, corpus))
    must_agree(abs(losses[-1] - plain_loss) < 0.7, "the loss")
    ours, theirs = (STEPS - 1) * recipe.tokens_per_step / (whole - fixed), STEPS * recipe.tokens_per_step / plain
    detail = f"{ours:,.0f} against {theirs:,.0f}; a checkpoint and the start take {fixed:.1f} s more"
    show("tokens a second, without padding", ours / theirs, "at least 1", detail)
