"""Training on a corpus with transformers' Trainer: saving checkpoints, reporting, and resuming after a kill."""

import logging
import math
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from probesweep.atomic import UNFINISHED, remove, replacing
from probesweep.errors import ProbesweepError
from probesweep.formats import write_record
from probesweep.models.device import choose_device
from probesweep.models.loading import LoadedModel
from probesweep.study.training import SENTENCE_PAIR_OBJECTIVES, TrainingRecipe
from probesweep.training import HELD_OUT_FILE
from probesweep.training.batches import DROPOUT, held_out_batches, seed_for, training_batches
from probesweep.training.corpus import Paragraphs
from probesweep.training.held_out import held_out_losses
from probesweep.training.objectives import OBJECTIVES
from probesweep.training.objectives.objective import Batch, Objective
from probesweep.training.settings import training_settings

log = logging.getLogger(__name__)

REPORT_SECONDS = 30
# At most this much work is lost to a kill.
RESUME_SECONDS = 600
OPTIMIZER = {"optim": "adamw_torch_fused", "adam_beta2": 0.98, "adam_epsilon": 1e-6, "weight_decay": 0.01}


class _OneDevice(TrainingArguments):  # type: ignore[misc]
    @property
    def n_gpu(self) -> int:
        """Trainer would spread a batch over all the GPUs that it sees."""
        return min(1, int(super().n_gpu))


class _Batches(torch.utils.data.IterableDataset[Batch]):
    def __init__(self, batches: Iterator[Batch]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Batch]:
        return self.batches


class _ObjectiveTrainer(Trainer):  # type: ignore[misc]
    def __init__(self, objective: Objective, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.objective = objective
        # So that Trainer averages over a step's passes.
        self.model_accepts_loss_kwargs = False
        self.remove_callback(PrinterCallback)

    def get_train_dataloader(self) -> Any:
        return torch.utils.data.DataLoader(self.train_dataset, batch_size=None)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        recipe = self.objective.recipe
        self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer or self.optimizer,
            lambda done: recipe.learning_rate_at(min(done + 1, recipe.last_step)) / recipe.learning_rate,
        )
        return self.lr_scheduler

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> torch.Tensor:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=self.objective.recipe.precision == "bfloat16"):
            return self.objective.loss(model, inputs, self.state.global_step + 1)


class _Run(TrainerCallback):  # type: ignore[misc]
    """All that happens between two steps."""

    def __init__(self, objective: Objective, held_out: Paragraphs, folder: Path, resume: Path) -> None:
        self.objective, self.recipe, self.folder, self.resume = objective, objective.recipe, folder, resume
        self.held_out = held_out_batches(objective, held_out)
        # Trainer's own folders may be half written. One that is whole gets this name.
        whole = {int(path.name.removeprefix("step-")): path for path in resume.glob("step-*")}
        unsaved = [step for step in self.recipe.save_steps if not (folder / f"checkpoint-{step}").is_dir()]
        self.first_step = max((step for step in whole if all(step < later for later in unsaved)), default=0)
        self.resume_from = whole.get(self.first_step)
        self.began = self.reported = self.secured = time.monotonic()

    def save_checkpoint(self, model: Any, step: int) -> None:
        losses = held_out_losses(self.objective, model, self.held_out)
        means = {name: sum(sums["nats"]) / sum(sums["predictions"]) for name, sums in losses.items()}
        self._require_finite(sum(means.values()), step)
        with replacing(self.folder / f"checkpoint-{step}") as scratch:
            model.save_pretrained(scratch)
            self.objective.tokenizer.save_pretrained(scratch)
            write_record(scratch / HELD_OUT_FILE, {"losses": losses})
        described = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        log.info("saved checkpoint-%d  held-out loss: %s", step, described)

    def _require_finite(self, loss: float, step: int) -> None:
        if not math.isfinite(loss):
            raise ProbesweepError(f"Training diverged by step {step}: the loss is {loss}. Lower `learning_rate`.")

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        torch.manual_seed(seed_for(DROPOUT, self.recipe.seed, state.global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        is_saved, now = state.global_step in self.recipe.save_steps, time.monotonic()
        if is_saved:
            self.save_checkpoint(model, state.global_step)
        control.should_save = is_saved or now - self.secured > RESUME_SECONDS
        control.should_log = control.should_save or now - self.reported > REPORT_SECONDS

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" not in logs:
            return
        step, last, self.reported = state.global_step, self.recipe.last_step, time.monotonic()
        self._require_finite(logs["loss"], step)
        seconds_a_step = (self.reported - self.began) / (step - self.first_step)
        rate, left = (
            self.recipe.tokens_per_step / seconds_a_step,
            timedelta(seconds=int((last - step) * seconds_a_step)),
        )
        log.info(f"step {step}/{last}  loss {logs['loss']:.3f}  {rate:,.0f} tokens/s  {left} left")

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        remove(newest := self.resume / f"step-{state.global_step}")
        (self.resume / f"checkpoint-{state.global_step}").rename(newest)
        for older in set(self.resume.iterdir()) - {newest}:
            remove(older)
        self.secured = time.monotonic()


def _arguments(recipe: TrainingRecipe, folder: Path, device: torch.device) -> Any:
    return _OneDevice(
        output_dir=str(folder),
        max_steps=recipe.last_step,
        learning_rate=recipe.learning_rate,
        gradient_accumulation_steps=recipe.accumulate,
        use_cpu=device.type == "cpu",
        # The batches start at the right step by themselves.
        ignore_data_skip=True,
        save_strategy="no",
        logging_strategy="no",
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
        **OPTIMIZER,
    )


def _require_fit(teacher: LoadedModel, recipe: TrainingRecipe, tokenizer: Any) -> None:
    """Planning has not loaded the teacher, so only now is all of this known."""
    if teacher.head_kind != "masked":
        raise ProbesweepError(f"The teacher cannot predict masked tokens: {teacher.no_head or 'it is causal'}.")
    if teacher.tokenizer.get_vocab() != tokenizer.get_vocab():
        raise ProbesweepError("The teacher has another vocabulary. Give the student its `tokenizer`.")
    if teacher.context and teacher.context < recipe.context:
        raise ProbesweepError(f"The teacher reads at most {teacher.context} tokens. Lower `context`.")


def train_on_corpus(
    recipe: TrainingRecipe, corpus: Path, folder: Path, resume: Path, teacher: LoadedModel | None = None
) -> None:
    """Save the model in `folder/checkpoint-N` at each of the save steps. A killed run goes on from `resume`."""
    device, paragraphs, held_out = choose_device(), Paragraphs(corpus / "training"), Paragraphs(corpus / "held_out")
    with_pairs = min(part.with_adjacent_sentences for part in (paragraphs, held_out))
    if recipe.objective in SENTENCE_PAIR_OBJECTIVES and with_pairs < 2:
        raise ProbesweepError("The tokenizer leaves no adjacent sentences. Does it suit the text's language?")
    tokenizer = AutoTokenizer.from_pretrained(corpus, local_files_only=True, model_max_length=recipe.context)
    if teacher:
        _require_fit(teacher, recipe, tokenizer)
    with training_settings(recipe):
        objective = OBJECTIVES[recipe.objective](recipe, tokenizer, teacher and teacher.language_model)
        model = objective.new_model().to(device)
        for network in filter(None, (model, objective.teacher)) if device.type == "cpu" else ():
            # On a CPU, torch's fused attention is the slower one in bfloat16.
            network.set_attn_implementation("eager")
        run = _Run(objective, held_out, folder, resume)
        log.info(
            f"Training {model.num_parameters():,} parameters with {recipe.objective} on the {device.type.upper()}: "
            f"{recipe.last_step:,} steps of {recipe.tokens_per_step:,} tokens, on a text of {len(paragraphs.tokens):,}"
        )
        if run.resume_from:
            log.info("Resuming after step %d", run.first_step)
        elif 0 in recipe.save_steps:
            run.save_checkpoint(model, 0)
        if run.first_step < recipe.last_step:
            batches = _Batches(training_batches(objective, paragraphs, run.first_step))
            arguments = _arguments(recipe, resume, device)
            trainer = _ObjectiveTrainer(objective, model=model, args=arguments, train_dataset=batches, callbacks=[run])
            try:
                trainer.train(resume_from_checkpoint=run.resume_from and str(run.resume_from))
            except torch.OutOfMemoryError as error:
                raise ProbesweepError("A step does not fit in the GPU's memory. Raise `accumulate`.") from error
    tokenizer.save_pretrained(folder)
    for leftover in folder.glob(f"{UNFINISHED}*"):
        remove(leftover)
