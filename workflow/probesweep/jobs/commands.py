"""The commands that Snakemake's rules call. Each takes its paths as arguments, and needs no Snakemake."""

import argparse
import atexit
import gc
import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.gpus import own_gpus

JOB_COMMANDS = {
    "task": "Get the built-in tasks' files, and store their rows.",
    "fetch": "Download the teacher and the tokenizer of a recipe.",
    "tokenize": "Store a recipe's text as tokens.",
    "train": "Train a model from its recipe.",
    "download": "Download a batch of checkpoints.",
    "extract": "Load each checkpoint of a batch once, and store all that needs its weights.",
    "probe": "Run probes and analyses on stored vectors, and store the cells.",
}
RESULT_COMMANDS = {
    "tables": "Gather a study's stored results into its tables.",
    "figures": "Draw the figures from the tables.",
    "report": "Write the findings, figures and provenance into one page.",
}
INPUT_FLAGS = {"extract": "--weights", "probe": "--vectors"}


def run_job(
    rule: str,
    job_file: Path,
    output: Path,
    inputs: Sequence[Path] = (),
    threads: int = 1,
    on_failure: str = "stop",
    gpus: int = 0,
) -> None:
    from probesweep.jobs.running_job import FailureNotes, RunningJob, run_standalone
    from probesweep.models.hub import configure_hugging_face

    with FailureNotes(job_file) as notes, own_gpus(gpus):
        job = RunningJob(job_file, notes, inputs, on_failure)
        configure_hugging_face(job.store.cache)
        # Each kind of job imports only its own libraries.
        if rule == "extract":
            from probesweep.jobs.extract_job import run_extract

            run_extract(job, threads)
        elif rule == "probe":
            from probesweep.jobs.probe_job import run_probe

            run_probe(job, threads)
        else:
            run_standalone(job)
        job.finish(output)


def _write_results(args: argparse.Namespace) -> None:
    from probesweep.jobs import write_results
    from probesweep.jobs.running_job import FailureNotes
    from probesweep.resolve.resolved import ResolvedStudy

    with FailureNotes(args.file):
        resolved = ResolvedStudy.load(args.file)
        if args.rule == "tables":
            cell_list = None if args.cells and args.cells.is_dir() else args.cells
            write_results.tables(resolved, args.out, cell_list)
        elif args.rule == "figures":
            write_results.figures(resolved, args.out, args.only)
        else:
            write_results.report(resolved, args.out)


class _EachTextOnce(logging.Filter):
    """A library may give the same warning for every cell."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._shown
        self._shown.add(record.getMessage())
        return is_new


@contextmanager
def _logging_to(path: Path | None, quiet: bool) -> Iterator[None]:
    """The log file gets everything. Its first line is the command, ready to be pasted."""
    if quiet:
        for terminal in logging.getLogger().handlers:
            terminal.setLevel(logging.WARNING)
            terminal.addFilter(_EachTextOnce())
    if path is None:
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    command = shlex.join(sys.orig_argv if sys.argv[0].endswith(".py") else sys.argv)
    # Run by hand, the command should show what it does, and fail if any result fails.
    command = re.sub(r" --on-failure \S+", "", command).removesuffix(" --quiet")
    path.write_text(command + "\n", "utf-8")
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
    """Call it before any numerical library is imported."""
    # Collecting garbage during the imports, and again at exit, is a large part of a job's fixed cost.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    if rule in ("extract", "tokenize", "train"):
        os.environ["HF_HUB_OFFLINE"] = "1"
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


def _run(args: argparse.Namespace) -> None:
    _prepare_environment(args.rule)
    with _logging_to(args.log, args.quiet):
        if args.rule in JOB_COMMANDS:
            # These flags also take the stored weights or vectors themselves, which the job finds without them.
            outputs = [path for path in args.inputs if path.suffix == ".json" and not path.is_dir()]
            run_job(args.rule, args.file, args.out, outputs, args.threads, args.on_failure, args.gpus)
        else:
            _write_results(args)


def add_rule_commands(commands: Any) -> None:
    for rule, summary in (JOB_COMMANDS | RESULT_COMMANDS).items():
        command = commands.add_parser(rule, help=f"(a rule) {summary}", description=summary)
        command.set_defaults(run=_run, rule=rule, inputs=[], threads=1, on_failure="stop", gpus=0)
        command.add_argument("file", type=Path, metavar="JOB.json" if rule in JOB_COMMANDS else "RESOLVED_STUDY.json")
        command.add_argument("--out", type=Path, required=True, metavar="PATH")
        command.add_argument("--log", type=Path, metavar="FILE")
        command.add_argument("--quiet", action="store_true", help="show only warnings and errors on the terminal")
        if rule in INPUT_FLAGS:
            meaning = "the outputs of the jobs before it"
            command.add_argument(INPUT_FLAGS[rule], dest="inputs", type=Path, nargs="*", metavar="PATH", help=meaning)
            command.add_argument("--threads", type=int)
        if rule in ("extract", "train"):
            command.add_argument("--gpus", type=int, default=1, help="how many of the machine's GPUs to reserve")
        if rule in ("download", "extract", "probe"):
            meaning = "whether a failed result fails the job: always, only if another attempt may help, or never"
            command.add_argument("--on-failure", choices=["stop", "retry", "leave-out"], help=meaning)
        if rule == "tables":
            meaning = "the list of the study's stored results; without it, or with a folder, the store is searched"
            command.add_argument("--cells", type=Path, metavar="FILE", help=meaning)
        if rule == "figures":
            command.add_argument("--only", type=Path, metavar="FILE", help="draw this one figure")
