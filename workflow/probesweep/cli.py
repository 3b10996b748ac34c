"""The `probesweep` command. Each command imports what it needs, since jobs start through here too."""

import argparse
import io
import logging
import math
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from probesweep.atomic import is_disk_full, remove
from probesweep.errors import UPGRADED, ProbesweepError
from probesweep.jobs.commands import add_rule_commands
from probesweep.version import __version__

if TYPE_CHECKING:
    from probesweep.resolve.resolved import ResolvedStudy

Arguments = argparse.Namespace
DEFAULT_STUDY = Path("config.yaml")


def _resolve(study: Path) -> "ResolvedStudy":
    from probesweep.resolve.resolver import resolve_file

    return resolve_file(study, in_workflow=True)


def init(args: Arguments) -> None:
    """Lay out a working folder."""
    from probesweep import scaffold

    for path in scaffold.init(args.folder):
        print(f"Kept your {path}")
    print(
        "Ready. This first study takes a minute or two on a laptop:\n"
        f"  cd {shlex.quote(str(args.folder))}\n"
        "  snakemake --cores all --configfile resources/studies/first.yaml\n"
        "Copy it for your own model. config.yaml is a study for a cluster: set your site in "
        "profiles/slurm/config.yaml, and run `probesweep plan`."
    )


def plan(args: Arguments) -> None:
    """Check a study, and estimate its jobs, downloads and disk. Runs nothing."""
    from probesweep.schedule.estimate import describe
    from probesweep.schedule.plan import Plan

    print(describe(Plan(_resolve(args.study), args.cores), args.queue_wait))


def compare(args: Arguments) -> int:
    """Say whether two scores.parquet files agree. Exits with 1 if they do not."""
    from probesweep.results.reproduction import compare_scores

    verdict = compare_scores(args.a, args.b, args.cross_hardware)
    print(verdict)
    return 0 if verdict.agrees else 1


def partial(args: Arguments) -> None:
    """Make tables, figures and a report from the cells that have finished."""
    from probesweep.jobs import write_results
    from probesweep.results.file_names import remove_results

    resolved = _resolve(args.study)
    folder = resolved.results / "partial"
    remove_results(folder)
    write_results.tables(resolved, folder, partial=True)
    write_results.figures(resolved, folder)
    write_results.report(resolved, folder)
    print(f"Results so far are in {folder}/; see report.html for what is missing.")


def clean(args: Arguments) -> None:
    """List the stored files that no study needs, and with --delete, delete them."""
    from probesweep.schedule import cleaning, controllers
    from probesweep.store.layout import size_in_words, size_of

    given = [_resolve(path) for path in args.studies or [DEFAULT_STUDY]]
    root = given[0].store.root
    if any(other.store.root.resolve() != root.resolve() for other in given):
        raise ProbesweepError("These studies use different stores. Clean one store at a time.")
    studies, forgotten = cleaning.studies_of(given, args.forget)
    studies += [run["needs"] for run in controllers.running() if Path(run["store"]) == root.resolve()]
    paths = [*cleaning.unneeded(root, studies), *forgotten]
    size = size_in_words(sum(map(size_of, paths)))
    for path in paths:
        print(path)
        if args.delete:
            remove(path)
    print(f"Kept what these studies need: {', '.join(sorted({study['name'] for study in studies}))}.")
    print(f"Deleted {len(paths)} ({size})." if args.delete else f"--delete would delete {len(paths)} ({size}).")


def refresh(args: Arguments) -> None:
    """Move locked Hub revisions to their present commits. The next run redoes those that moved."""
    from probesweep.resolve.refresh import refresh_revisions

    print("\n".join(refresh_revisions(_resolve(args.study), args.model)) or "No revision has moved.")


def watch(args: Arguments) -> None:
    """Run the study whenever training saves a checkpoint. Flags after -- go to Snakemake."""
    from probesweep.watch.watcher import watch

    if not 0 < args.every < math.inf:
        raise ProbesweepError(f"--every takes a number of seconds above 0, not {args.every:g}.")
    watch(args.study, args.every, args.until_step, args.snakemake_flags)


def export(args: Arguments) -> int:
    """Write a results folder's curves to the dashboards under its study's `export`. A run does this by itself."""
    from probesweep.export.dashboards import export_results

    return 0 if export_results(args.results) else 1


def check_gpu(args: Arguments) -> int:
    """Check a model's vectors on the GPUs against the CPU, and time both."""
    if args.conda:
        from probesweep.assets import PACKAGE
        from probesweep.scaffold import built_environment

        python = built_environment(Path(), "gpu", args.conda) / "bin/python"
        command = ["-P", str(PACKAGE / "__main__.py"), "check-gpu", args.model, "--texts", str(args.texts)]
        return subprocess.run([python, *command]).returncode
    from probesweep.models.gpu_check import check_gpu

    return 0 if check_gpu(args.model, args.texts) else 1


def job(args: Arguments) -> None:
    """Tell a job that release 0.1 queued, before an upgrade, to run Snakemake again."""
    raise ProbesweepError(UPGRADED)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="probesweep", description="Studies run with `snakemake`; this helps.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(run: Callable[[Arguments], int | None], study: bool = False) -> argparse.ArgumentParser:
        command = commands.add_parser(run.__name__.replace("_", "-"), help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        if study:
            command.add_argument("study", nargs="?", type=Path, default=DEFAULT_STUDY, metavar="STUDY.yaml")
        return command

    add(init).add_argument("folder", type=Path, metavar="DIR")
    command = add(plan, study=True)
    command.add_argument("--cores", type=int, metavar="N", help="pack for N cores of this machine, not for a cluster")
    command.add_argument("--queue-wait", type=float, default=10, metavar="MINUTES", help="for each cluster job")
    command = add(compare)
    command.add_argument("a", type=Path, metavar="A.parquet")
    command.add_argument("b", type=Path, metavar="B.parquet")
    command.add_argument("--cross-hardware", action="store_true", help="allow the noise that rounding causes")
    add(partial, study=True)
    command = add(clean)
    command.add_argument("studies", nargs="*", type=Path, metavar="STUDY.yaml")
    command.add_argument("--forget", action="append", default=[], metavar="NAME", help="stop sparing that study")
    mode = command.add_mutually_exclusive_group()
    mode.add_argument("--delete", action="store_true")
    mode.add_argument("-n", "--dry-run", action="store_true", help="only list (the default)")
    add(refresh, study=True).add_argument("--model", action="append", default=[], metavar="NAME")
    command = add(watch, study=True)
    command.usage = "%(prog)s [STUDY.yaml] [--every SECONDS] [--until-step N] [-- SNAKEMAKE FLAGS]"
    command.add_argument("--every", type=float, default=10, metavar="SECONDS", help="how often to poll (default: 10)")
    command.add_argument("--until-step", type=int, metavar="N", help="end once step N, or a later one, is probed")
    add(export).add_argument("results", type=Path, metavar="RESULTS_FOLDER")
    command = add(check_gpu)
    command.add_argument("model", nargs="?", default="EleutherAI/pythia-160m", help="a Hub id or a folder")
    command.add_argument("--texts", type=int, default=2000)
    meaning = "check the environment of `snakemake --sdm conda`; give the folder if you use --conda-prefix"
    command.add_argument("--conda", nargs="?", type=Path, const=".snakemake/conda", metavar="FOLDER", help=meaning)
    # Without `help`, it is not listed.
    command = commands.add_parser("job")
    command.set_defaults(run=job)
    command.add_argument("plan", type=Path)
    command.add_argument("name")
    command.add_argument("--threads", type=int, default=1)
    add_rule_commands(commands)
    return parser


def _parse(arguments: list[str]) -> Arguments:
    # argparse cannot tell the flags after -- from an optional study file.
    end = arguments.index("--") if arguments[:1] == ["watch"] and "--" in arguments else len(arguments)
    args = _parser().parse_args(arguments[:end])
    args.snakemake_flags = arguments[end + 1 :]
    return args


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parse(list(sys.argv[1:] if arguments is None else arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names may be in any script, and a cluster's locale may be ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger("probesweep").setLevel(logging.INFO)
    try:
        return args.run(args) or 0
    except ProbesweepError as error:
        print(f"Error: {error}", file=sys.stderr)
    except BrokenPipeError:
        pass  # the reader, such as `head`, has seen enough
    except OSError as error:
        if not (isinstance(error, PermissionError) or is_disk_full(error)):
            raise
        print(f"Error: {error}", file=sys.stderr)
    return 2
