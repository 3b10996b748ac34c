"""Training on a corpus with transformers' Trainer: saving checkpoints, reporting progress, and resuming a run."""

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
from probesweep.study.model_specs import SENTENCE_PAIR_OBJECTIVES, TrainingRecipe
from probesweep.training import HELD_OUT_FILE
from probesweep.training.batches import training_batches
from probesweep.training.corpus import Paragraphs
from probesweep.training.held_out import HeldOutText, mean_losses
from probesweep.training.objectives import OBJECTIVES, Objective, TrainingBatch
from probesweep.training.reproducibility import TrainingStream, seed_for, training_settings

log = logging.getLogger(__name__)

REPORT_SECONDS = 30
# The state to resume from is saved this often, so a killed job loses at most this much work.
RESUME_SECONDS = 600
OPTIMIZER = {"optim": "adamw_torch_fused", "adam_beta2": 0.98, "adam_epsilon": 1e-6, "weight_decay": 0.01}


def train_on_corpus(
    recipe: TrainingRecipe, corpus: Path, folder: Path, resume: Path, teacher: LoadedModel | None = None
) -> None:
    """Save the model in `folder/checkpoint-N` at each save step. The folder `resume` lets a killed run continue."""
    device = choose_device()
    paragraphs = Paragraphs(corpus / "training")
    held_out = Paragraphs(corpus / "held_out")
    n_with_pairs = min(paragraphs.n_with_adjacent_sentences, held_out.n_with_adjacent_sentences)
    if recipe.objective in SENTENCE_PAIR_OBJECTIVES and n_with_pairs < 2:
        raise ProbesweepError("The tokenizer leaves no adjacent sentences. Use one that suits the text's language.")
    tokenizer = AutoTokenizer.from_pretrained(corpus, local_files_only=True, model_max_length=recipe.context)
    if teacher:
        _check_teacher(teacher, recipe, tokenizer)
    with training_settings(recipe):
        objective = OBJECTIVES[recipe.objective](recipe, tokenizer, teacher.language_model if teacher else None)
        model = objective.new_model().to(device)
        if device.type == "cpu":
            # On a CPU, torch's fused attention is the slower one in bfloat16.
            model.set_attn_implementation("eager")
            if objective.teacher:
                objective.teacher.set_attn_implementation("eager")
        callback = _CheckpointCallback(objective, HeldOutText(objective, held_out, paragraphs), folder, resume)
        log.info(
            f"Training {model.num_parameters():,} parameters with {recipe.objective} on the {device.type.upper()}: "
            f"{recipe.last_step:,} steps of {recipe.tokens_per_step:,} tokens, "
            f"on a text of {len(paragraphs.tokens):,} tokens"
        )
        if callback.resume_from:
            log.info("Resuming after step %d", callback.steps_done)
        elif 0 in recipe.save_steps:
            callback.save_checkpoint(model, 0)
        if callback.steps_done < recipe.last_step:
            trainer = _ObjectiveTrainer(
                objective,
                model=model,
                args=_training_arguments(recipe, resume, device),
                train_dataset=_BatchStream(training_batches(objective, paragraphs, callback.steps_done)),
                callbacks=[callback],
            )
            try:
                trainer.train(resume_from_checkpoint=str(callback.resume_from) if callback.resume_from else None)
            except torch.OutOfMemoryError as error:
                raise ProbesweepError("A step does not fit in the GPU's memory. Raise `accumulate`.") from error
    tokenizer.save_pretrained(folder)
    for leftover in folder.glob(f"{UNFINISHED}*"):
        remove(leftover)


def _check_teacher(teacher: LoadedModel, recipe: TrainingRecipe, tokenizer: Any) -> None:
    """Planning does not load the teacher, so it cannot make all of these checks."""
    if teacher.head_kind != "masked":
        reason = teacher.no_head or "it is causal"
        raise ProbesweepError(f"The teacher cannot predict masked tokens: {reason}. Choose a masked language model.")
    if teacher.tokenizer.get_vocab() != tokenizer.get_vocab():
        raise ProbesweepError("The teacher has another vocabulary. Set the student's `tokenizer` to the teacher's.")
    if teacher.context and teacher.context < recipe.context:
        raise ProbesweepError(f"The teacher reads at most {teacher.context} tokens. Lower `context`.")


def _training_arguments(recipe: TrainingRecipe, resume: Path, device: torch.device) -> Any:
    return _SingleDeviceArguments(
        output_dir=str(resume),
        max_steps=recipe.last_step,
        learning_rate=recipe.learning_rate,
        gradient_accumulation_steps=recipe.accumulate,
        use_cpu=device.type == "cpu",
        # `training_batches` already starts at the right step.
        ignore_data_skip=True,
        # The callback decides when to save and to log.
        save_strategy="no",
        logging_strategy="no",
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
        **OPTIMIZER,
    )


class _SingleDeviceArguments(TrainingArguments):  # type: ignore[misc]
    @property
    def n_gpu(self) -> int:
        """At most one, or Trainer would spread each batch over all visible GPUs."""
        return min(1, int(super().n_gpu))


class _BatchStream(torch.utils.data.IterableDataset[TrainingBatch]):
    def __init__(self, batches: Iterator[TrainingBatch]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[TrainingBatch]:
        return self.batches


class _ObjectiveTrainer(Trainer):  # type: ignore[misc]
    """A Trainer that takes ready-made batches, the objective's loss and the recipe's learning rate schedule."""

    def __init__(self, objective: Objective, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.objective = objective
        # This makes Trainer average the loss over the batches that a step accumulates.
        self.model_accepts_loss_kwargs = False
        self.remove_callback(PrinterCallback)

    def get_train_dataloader(self) -> Any:
        return torch.utils.data.DataLoader(self.train_dataset, batch_size=None)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        recipe = self.objective.recipe

        def factor(steps_done: int) -> float:
            return recipe.learning_rate_at(min(steps_done + 1, recipe.last_step)) / recipe.learning_rate

        self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer or self.optimizer, factor)
        return self.lr_scheduler

    def compute_loss(self, model: Any, inputs: TrainingBatch, *_: Any, **__: Any) -> torch.Tensor:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=self.objective.recipe.precision == "bfloat16"):
            return self.objective.loss(model, inputs, self.state.global_step + 1)


class _CheckpointCallback(TrainerCallback):  # type: ignore[misc]
    """Between steps, it seeds dropout, saves checkpoints and the state to resume from, and reports progress.

    Trainer writes its state to `resume/checkpoint-N`, which is renamed to `resume/step-N` once it is complete.
    """

    def __init__(self, objective: Objective, held_out: HeldOutText, folder: Path, resume: Path) -> None:
        self.objective = objective
        self.recipe = objective.recipe
        self.held_out = held_out
        self.folder = folder
        self.resume = resume
        states = {int(path.name.removeprefix("step-")): path for path in resume.glob("step-*")}
        # The run must resume before the first checkpoint that is missing.
        missing = [step for step in self.recipe.save_steps if not (folder / f"checkpoint-{step}").is_dir()]
        first_missing = min(missing, default=math.inf)
        self.steps_done = max((step for step in states if step < first_missing), default=0)
        self.resume_from = states.get(self.steps_done)
        self.start_time = self.last_report_time = self.last_state_time = time.monotonic()

    def save_checkpoint(self, model: Any, step: int) -> None:
        record = self.held_out.measure(model)
        means = mean_losses(record)
        _require_finite(sum(means.values()), step)
        with replacing(self.folder / f"checkpoint-{step}") as scratch:
            model.save_pretrained(scratch)
            self.objective.tokenizer.save_pretrained(scratch)
            write_record(scratch / HELD_OUT_FILE, record)
        described = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        log.info("saved checkpoint-%d  held-out loss: %s", step, described)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        torch.manual_seed(seed_for(TrainingStream.DROPOUT, self.recipe.seed, state.global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        now = time.monotonic()
        is_save_step = state.global_step in self.recipe.save_steps
        if is_save_step:
            self.save_checkpoint(model, state.global_step)
        control.should_save = is_save_step or now - self.last_state_time > RESUME_SECONDS
        control.should_log = control.should_save or now - self.last_report_time > REPORT_SECONDS

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" not in logs:
            return
        step = state.global_step
        last_step = self.recipe.last_step
        _require_finite(logs["loss"], step)
        self.last_report_time = time.monotonic()
        seconds_per_step = (self.last_report_time - self.start_time) / (step - self.steps_done)
        speed = self.recipe.tokens_per_step / seconds_per_step
        time_left = timedelta(seconds=int((last_step - step) * seconds_per_step))
        log.info(f"step {step}/{last_step}  loss {logs['loss']:.3f}  {speed:,.0f} tokens/s  {time_left} left")

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        newest = self.resume / f"step-{state.global_step}"
        remove(newest)
        (self.resume / f"checkpoint-{state.global_step}").rename(newest)
        for older in set(self.resume.iterdir()) - {newest}:
            remove(older)
        self.last_state_time = time.monotonic()


def _require_finite(loss: float, step: int) -> None:
    if not math.isfinite(loss):
        raise ProbesweepError(f"Training diverged by step {step}: the loss is {loss}. Lower `learning_rate`.")
