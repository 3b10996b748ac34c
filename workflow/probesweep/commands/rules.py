"""The commands that Snakemake's rules call. Each takes a job's file and its paths, and needs no Snakemake."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError

# What each does, and the flag for its inputs.
JOBS = {
    "task": ("Get the built-in tasks' files, and store their rows.", None),
    "fetch": ("Download the teacher and the tokenizer of a recipe.", None),
    "tokenize": ("Store a recipe's text as tokens.", None),
    "train": ("Train a model from its recipe.", None),
    "download": ("Download a batch of checkpoints.", None),
    "extract": ("Load each checkpoint of a batch once, and store its vectors.", "--weights"),
    "probe": ("Score a batch of cells, and write them as Parquet.", "--vectors"),
}
RESULTS = {
    "tables": "Gather a study's cells into its result tables.",
    "figures": "Draw the figures from the tables.",
    "report": "Write the findings, figures and provenance into one page.",
}


@contextmanager
def _logging_to(path: Path | None) -> Iterator[None]:
    """As well as to the terminal. The file opens with the command, ready to be pasted."""
    if path is None:
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    command = shlex.join(sys.orig_argv if sys.argv[0].endswith(".py") else sys.argv)
    # By hand, a checkpoint that fails must fail the command.
    path.write_text(command.replace(" --on-failure leave-out", "") + "\n", "utf-8")
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
    try:
        yield
    except Exception as error:
        trace = None if isinstance(error, ProbesweepError) else sys.exc_info()
        handler.emit(logging.makeLogRecord({"msg": str(error), "levelname": "ERROR", "exc_info": trace}))
        raise


def _prepare_environment(rule: str) -> None:
    """Before any numerical library is imported."""
    # Collecting garbage during the imports and again at exit is a large part of a job's fixed cost.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    if rule in ("extract", "tokenize", "train"):
        os.environ["HF_HUB_OFFLINE"] = "1"
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


def _run(args: argparse.Namespace) -> None:
    _prepare_environment(args.rule)
    from probesweep.commands import results
    from probesweep.commands.job import Outcome, noting_failures
    from probesweep.store.jobs import JobSpec
    from probesweep.store.resolved import ResolvedStudy

    outcome = Outcome(args.inputs, args.on_failure == "leave-out")
    with _logging_to(args.log), noting_failures(args.spec, outcome):
        if args.rule in RESULTS:
            options = {name: getattr(args, name) for name in ("runs", "only") if name in args}
            getattr(results, args.rule)(ResolvedStudy.load(args.spec), args.out, **options)
        else:
            os.environ["HF_MODULES_CACHE"] = str(JobSpec.load(args.spec).store.cache / "modules")
            module = importlib.import_module(f"probesweep.commands.{args.rule}")
            module.run(args.spec, args.out, outcome, inputs=args.inputs, threads=args.threads)


def add_rule_commands(commands: Any) -> None:
    for rule, summary in ({rule: summary for rule, (summary, _) in JOBS.items()} | RESULTS).items():
        command = commands.add_parser(rule, help=f"(a rule) {summary}", description=summary)
        command.set_defaults(run=_run, rule=rule, inputs=[], threads=1, on_failure="stop")
        command.add_argument("spec", type=Path, metavar="JOB.json" if rule in JOBS else "RESOLVED_STUDY.json")
        command.add_argument("--out", type=Path, required=True, metavar="PATH")
        command.add_argument("--log", type=Path, metavar="FILE")
        if rule in JOBS and (flag := JOBS[rule][1]):
            command.add_argument(flag, dest="inputs", type=Path, nargs="*", metavar="PATH")
            command.add_argument("--threads", type=int)
        if rule in ("download", "extract", "probe"):
            meaning = "whether a checkpoint that fails makes the job fail, once the others are stored"
            command.add_argument("--on-failure", choices=["stop", "leave-out"], help=meaning)
        if rule == "tables":
            command.add_argument("--cells", dest="runs", type=Path, metavar="DIR", help="holds the probe jobs' outputs")
        if rule == "figures":
            command.add_argument("--only", type=Path, metavar="FILE", help="draw this one figure")
