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
from probesweep.training.held_out import HeldOutText, mean_losses
from probesweep.training.loop import train_on_corpus
from probesweep.training.objectives import MaskedLm
from probesweep.training.tokenization import train_tokenizer

STEPS = 192
SETTINGS = {"objective": "mlm", "architecture": "rotary", "text": ["fairytales", "onestop"], "vocabulary": 4096}
SIZES = {"layers": 4, "width": 128, "heads": 2, "context": 64, "batch": 24, "dropout": 0, "learning_rate": 0.0015}


def plain_loop(recipe: TrainingRecipe, corpus: Path) -> Any:
    """Rows are cut from the text at random, so none has padding. Returns the model, for its held-out loss."""
    torch.manual_seed(0)
    tokenizer: Any = AutoTokenizer.from_pretrained(corpus)
    model = MaskedLm(recipe, tokenizer).new_model()
    tokens = torch.tensor(Paragraphs(corpus / "training").tokens, dtype=torch.long)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)
    for step in range(1, recipe.last_step + 1):
        starts = torch.randint(len(tokens) - recipe.context, (recipe.batch, 1))
        ids = tokens[starts + torch.arange(recipe.context)]
        chosen = torch.rand(ids.shape) < recipe.mask_share
        draws = torch.rand(ids.shape)
        shown = ids.masked_fill(chosen & (draws < 0.8), tokenizer.mask_token_id)
        shown = torch.where(chosen & (draws > 0.9), torch.randint_like(ids, len(tokenizer)), shown)
        states = model.base_model(shown).last_hidden_state
        loss = torch.nn.functional.cross_entropy(model.cls(states[chosen]), ids[chosen])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = recipe.learning_rate_at(step)
        optimizer.step()
    return model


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
            record = read_record(folder / f"checkpoint-{steps}" / HELD_OUT_FILE)
            losses.append(mean_losses(record)["masked_token"])

        losses: list[float] = []
        # The first run pays for imports. The second has the cost of starting and of one checkpoint, which is left out.
        _, fixed, whole = (timed(partial(product, steps))[0] for steps in (1, 1, STEPS))
        # A machine's speed drifts, so each side runs twice, with the plain loop in the middle.
        (first, _), (second, model) = (timed(partial(plain_loop, recipe, corpus)) for _ in range(2))
        plain = (first + second) / 2
        whole = (whole + timed(partial(product, STEPS))[0]) / 2
        objective = MaskedLm(recipe, AutoTokenizer.from_pretrained(corpus))
        held_out = HeldOutText(objective, Paragraphs(corpus / "held_out"), Paragraphs(corpus / "training"))
        plain_loss = mean_losses(held_out.measure(model))["masked_token"]
    must_agree(abs(losses[-1] - plain_loss) < 0.25, f"the held-out loss: {plain_loss:.2f} and {losses[-1]:.2f}")
    ours, theirs = (STEPS - 1) * recipe.tokens_per_step / (whole - fixed), STEPS * recipe.tokens_per_step / plain
    detail = f"{ours:,.0f} against {theirs:,.0f}; a checkpoint and the start take {fixed:.1f} s more"
    detail += f"; held-out loss {losses[-1]:.2f} against {plain_loss:.2f}"
    show("tokens a second, without padding", ours / theirs, "at least 1", detail)
