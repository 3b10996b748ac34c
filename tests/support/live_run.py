"""A training run whose checkpoints come and go, and a study that follows it."""

import json
import shutil
from pathlib import Path

from probesweep.formats import read_record
from probesweep.jobs import write_results
from probesweep.schedule.estimate import planning_warnings
from support import tiny
from support.project import Project, task


def logged_losses(step, seed=0, restarted_at=None):
    """A loss every 5 steps. It differs between seeds, and after a restart."""
    log = []
    for at in range(5, step + 1, 5):
        is_restarted = restarted_at is not None and at > restarted_at
        log.append({"step": at, "loss": 100 / at + seed + 0.5 * is_restarted})
    return log


class FollowedProject(Project):
    def __init__(self, folder):
        figures = {"formats": ["png"], "dpi": 30}
        study = {"name": "study", "models": ["run"], "tasks": [task("a")], "probes": ["ridge"], "layers": [1, 3]}
        super().__init__(folder, study | {"figures": figures})
        self.run_folder = folder / "run"

    def checkpoint(self, step):
        return self.run_folder / f"checkpoint-{step}"

    def train(self, *steps, seed=0, restarted_at=None, logs=True, **options):
        for step in steps:
            tiny.save_model(self.checkpoint(step), step + 1000 * seed + 500 * (restarted_at is not None), **options)
            state = {"global_step": step, "log_history": logged_losses(step, seed, restarted_at) if logs else []}
            (self.checkpoint(step) / "trainer_state.json").write_text(json.dumps(state))

    def delete(self, *steps):
        for step in steps:
            shutil.rmtree(self.checkpoint(step))

    def steps(self):
        """Runs the study in this process, and gives the steps in its scores."""
        return sorted(set(self.run_here()["step"].dropna()))

    def warnings(self):
        return "\n".join(planning_warnings(self.plan()))

    def make_tables(self):
        """Runs the study in this process. Returns the warnings that its report would show."""
        plan = self.plan()
        self.run_plan(plan)
        write_results.tables(plan.resolved, self.results)
        return "\n".join(read_record(self.results / "provenance.json")["warnings"])


def tensorboard_curves(folder):
    """Every point that TensorBoard's reader finds in the folder, by tag, with any duplicates."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}, purge_orphaned_data=False).Reload()
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def make_trainer(folder, callbacks=(), **arguments):
    """transformers' own Trainer on a tiny causal model, with dropout so that it draws random numbers."""
    import transformers

    tiny.save_tokenizer(folder.with_name("tokenizer"), unk_token="[UNK]", pad_token="[PAD]", bos_token="[CLS]")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder.with_name("tokenizer"))
    transformers.set_seed(0)
    config = transformers.GPTNeoXConfig(**tiny.SIZES, hidden_dropout=0.1)
    texts = [{"input_ids": tokenizer(text)["input_ids"]} for text, _ in tiny.labelled_sentences(5)]
    settings = {"learning_rate": 0.01, "logging_steps": 1, "use_cpu": True, "disable_tqdm": True, "report_to": "none"}
    return transformers.Trainer(
        model=transformers.GPTNeoXForCausalLM(config),
        args=transformers.TrainingArguments(folder, **settings | arguments),
        train_dataset=texts,
        eval_dataset=texts[:8],
        data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        processing_class=tokenizer,
        callbacks=list(callbacks),
    )
