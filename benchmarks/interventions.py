"""The three interventions on real models, beside the values that CausalGym's authors published."""

import os
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.common import loaded_model, must_agree, resolved_rows, task_rows
from probesweep.interventions.blocks import blocks_of
from probesweep.interventions.erasing import erasure_losses, labelled_texts
from probesweep.interventions.repeated_tokens import repeat_scores, repeated_sequences
from probesweep.interventions.swapping import swap_effects
from probesweep.products import erasure, induction, interchange
from probesweep.tasks.rows import TaskRows

TABLE = "causalgym/published.tsv"
TOLERANCE = 0.05
THREADS = 2


def papers_figures(name: str, task: str) -> pd.Series:
    """The accuracy, and for each method the maximum over regions, averaged over layers."""
    loaded, rows = loaded_model(f"EleutherAI/{name}"), resolved_rows(f"causalgym_{task}")
    train, test = interchange.usable_rows(loaded, rows, [])
    with blocks_of(loaded, THREADS) as blocks:
        table = pd.DataFrame(interchange.summarise(rows, test, swap_effects(blocks, train, test, rows)))
    by_method = table.groupby(["method", "layer"])["log_odds"].max().groupby("method").mean()
    return pd.Series({"accuracy": table["accuracy"][0], **by_method.to_dict()})


def compare_interchange() -> None:
    if not (path := Path(os.environ.get("PROBESWEEP_DATA", ""), TABLE)).exists():
        print(f"  No $PROBESWEEP_DATA/{TABLE} (task, model, accuracy, swap, means): interchange is not compared.")
        return
    for _, published in pd.read_table(path).iterrows():
        found = papers_figures(published["model"], published["task"])
        columns = ["accuracy", "swap", "means"]
        values = "  ".join(f"{column} {found[column]:.3f} ({published[column]:.2f})" for column in columns)
        print(f"  {published['task']:22}{values}  random {found['random']:.3f}", flush=True)
        must_agree((found[columns] - published[columns]).abs().max() <= TOLERANCE, published["task"])


def with_labels_by_word(task: TaskRows) -> TaskRows:
    """Meaningless labels, which depend only on the word."""
    words = [task.examples.span_text(task.example_of(row)) for row in range(len(task.labels))]
    return replace(task, labels=[zlib.crc32(word.encode()) % len(task.classes) for word in words])


def show_erasure(name: str, task: TaskRows, what: str) -> None:
    loaded = loaded_model(name)
    train, test = (labelled_texts(loaded, task, rows)[0] for rows in erasure.sampled_rows(task))
    with blocks_of(loaded, THREADS) as blocks:
        table = pd.DataFrame(erasure.summarise(erasure_losses(blocks, train, test), len(loaded.tokenizer)))
    columns = ["layer", "loss", "loss_erased", "loss_control", "excess", "excess_low", "excess_high"]
    print(f"  Erasing {what} from {name}\n{table[columns].round(2).to_string(index=False)}", flush=True)


def show_induction(name: str) -> None:
    loaded = loaded_model(name)
    sequences = repeated_sequences(loaded, induction.SEQUENCES, induction.COPY_TOKENS)
    rows = sorted(induction.summarise(repeat_scores(loaded, sequences, THREADS)), key=lambda row: -row.score)
    heads = ", ".join(f"({row.layer}, {row.head}) {row.score:.2f}" for row in rows[:4])
    print(f"  Induction in {name}: {heads}; losses {rows[0].loss_first:.2f} and {rows[0].loss_second:.2f}", flush=True)


def run() -> None:
    compare_interchange()
    tags = task_rows("ewt_upos", "dev")
    show_erasure("EleutherAI/pythia-70m", tags, "parts of speech")
    show_erasure("EleutherAI/pythia-70m", with_labels_by_word(tags), "an arbitrary label for each word")
    show_erasure("distilbert/distilbert-base-uncased", tags, "parts of speech")
    for name in ("openai-community/gpt2", "EleutherAI/pythia-70m"):
        show_induction(name)
