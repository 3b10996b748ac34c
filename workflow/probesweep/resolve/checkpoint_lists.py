"""Listing the checkpoints of a model entry: Hub branches, the folders of a local run, or the steps of a recipe."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.models.files import (
    ADAPTER_CONFIG,
    CONFIG,
    CONSOLIDATE_HINT,
    PER_PROCESS_FILES,
    file_names,
    matching,
)
from probesweep.models.shape import PYTHIA, PYTHIA_TOKENS_PER_STEP
from probesweep.resolve.paths import locate
from probesweep.resolve.training_log import read_trainer_state
from probesweep.study.model_specs import PYTHIA_STEPS, CheckpointEntry, Checkpoints, ModelSpec, TrainingRecipe

STEP_FOLDER = re.compile(r"(?:checkpoint|step|global_step)[-_]?(\d+)")
STEP_IN_REVISION = re.compile(r"step[-_]?(\d+)(k?)(?![\d.])")
TOKENS_IN_REVISION = re.compile(r"tokens(\d+)B")
HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
UNTRAINED = "untrained"  # the name of the control with random weights
PLACEHOLDER = re.compile(r"\{step(_k|:0\d+d?)?\}")


@dataclass(frozen=True)
class ListedCheckpoint:
    name: str
    step: int | None
    tokens: int | None
    source: str
    revision: str | None  # set if it is on the Hub
    folder: Path | None  # set if it is local
    recorded_tokens: int | None = None  # from its name or its files; used only if the study gives no count
    run: Path | None = None  # the folder of its local run; `folder` may be a held copy elsewhere


def local_folder(source: str, study_folder: Path) -> Path | None:
    """The folder that `source` names, or None if it is a Hub id."""
    path = locate(source, study_folder)
    if path.is_dir():
        return path
    if path.exists():
        raise ProbesweepError(f"{path} is a file. Name the folder that holds {CONFIG} and the weights.")
    if not HUB_ID.fullmatch(source):
        raise ProbesweepError(f"There is no folder {path}, and '{source}' is not a Hub id.")
    return None


def _fill(template: str, step: int | None) -> str:
    """Replace the placeholders {step}, {step:06d} and {step_k}."""

    def value(match: re.Match[str]) -> str:
        if step is None:
            raise ProbesweepError(f"'{template}' needs a step: list them under `checkpoints`.")
        if match[1] == "_k" and step % 1000:
            raise ProbesweepError(f"'{template}' counts in thousands, but step {step} is not a multiple of 1000.")
        return str(step // 1000) if match[1] == "_k" else format(step, (match[1] or "")[1:])

    return PLACEHOLDER.sub(value, template)


def step_of(folder_name: str) -> int | None:
    match = STEP_FOLDER.fullmatch(folder_name)
    return int(match[1]) if match else None


def step_folders(run: Path) -> dict[int, Path]:
    """The checkpoint folders of a local run, by step."""
    folders: dict[int, Path] = {}
    for name in sorted(file_names(run)):
        step, path = step_of(name), run / name
        if step is None or not path.is_dir():
            continue
        if step in folders:
            raise ProbesweepError(f"{folders[step]} and {path} are both step {step}. Move one away.")
        folders[step] = path
    return folders


def _step_in(revision: str) -> int | None:
    match = STEP_IN_REVISION.search(revision)
    return int(match[1]) * (1000 if match[2] else 1) if match else None


def _tokens_in(name: str) -> int | None:
    match = TOKENS_IN_REVISION.search(name)
    return int(match[1]) * 10**9 if match else None


def is_saved_model(folder: Path) -> bool:
    return (folder / CONFIG).is_file() or (folder / ADAPTER_CONFIG).is_file()


def _is_excluded(checkpoints: Checkpoints, step: int | None, name: str | None) -> bool:
    return step in checkpoints.exclude or name in checkpoints.exclude


def run_folder(spec: ModelSpec, study_folder: Path) -> Path | None:
    """The model's local folder, if its checkpoints are whichever step folders training leaves in there."""
    checkpoints = spec.checkpoints or Checkpoints()
    has_own_layout = checkpoints.revision or any(entry.source or entry.revision for entry in checkpoints.steps or ())
    if not spec.source or has_own_layout or PLACEHOLDER.search(spec.source):
        return None
    folder = locate(spec.source, study_folder)
    is_one_checkpoint = is_saved_model(folder) and step_of(folder.name) is not None and not checkpoints.steps
    return folder if folder.is_dir() and not is_one_checkpoint else None


def is_requested(spec: ModelSpec, step: int) -> bool:
    """Whether the study asks for this step of a run's folder."""
    checkpoints = spec.checkpoints or Checkpoints()
    excluded = [step_of(name) if isinstance(name, str) else name for name in checkpoints.exclude]
    return step not in excluded and (not checkpoints.steps or any(entry.step == step for entry in checkpoints.steps))


def local_checkpoint(source: str, folder: Path, step: int | None, state: dict[str, Any]) -> ListedCheckpoint:
    """`state` is the content of its trainer_state.json."""
    if not is_saved_model(folder):
        hint = "An unfinished checkpoint can be left out with `checkpoints: {exclude: [...]}`."
        if matching(file_names(folder), PER_PROCESS_FILES):
            hint = CONSOLIDATE_HINT
        raise ProbesweepError(
            f"{folder} has no {CONFIG}, so it is neither a saved model nor a run with checkpoint-N or stepN "
            f"folders. {hint}"
        )
    if step is None:
        match = STEP_FOLDER.fullmatch(folder.name)
        step = int(match[1]) if match else state.get("global_step")
    # A Trainer that does not count tokens writes 0.
    recorded_tokens = state.get("num_input_tokens_seen") or _tokens_in(folder.name)
    return ListedCheckpoint(folder.name, step, None, source, None, folder, recorded_tokens)


def _from_entry(
    spec: ModelSpec, entry: CheckpointEntry, revision_template: str | None, find_folder: Callable[[str], Path | None]
) -> ListedCheckpoint:
    """The checkpoint that one entry under `checkpoints` stands for."""
    source_template = entry.source or spec.source or ""
    source = _fill(source_template, entry.step)
    # Some suites have a repository or folder for each step, where others have a branch or subfolder.
    has_own_source = entry.source is not None or source != source_template
    revision = entry.revision or _fill(revision_template or "", entry.step)
    step = entry.step if entry.step is not None else _step_in(revision)

    if folder := find_folder(source):
        if revision:
            folder /= revision
        elif not has_own_source:
            folders = step_folders(folder)
            if step is None or step not in folders:
                raise ProbesweepError(f"{folder} has no checkpoint of step {step}. It has: {sorted(folders)}.")
            folder = folders[step]
        checkpoint = replace(local_checkpoint(source, folder, step, read_trainer_state(folder)), tokens=entry.tokens)
        name_has_step = _step_in(folder.name) == step or STEP_FOLDER.fullmatch(folder.name)
        if has_own_source and step is not None and not name_has_step:
            return replace(checkpoint, name=f"step{step}")
        return checkpoint

    if not revision and not has_own_source:
        revision = f"step{step}"
    if revision == "main" and step is None and PYTHIA.fullmatch(source):
        step = PYTHIA_STEPS[-1]
    revision = revision or "main"
    name = f"step{step}" if has_own_source and step is not None and revision == "main" else revision
    return ListedCheckpoint(name, step, entry.tokens, source, revision, None, _tokens_in(revision))


def _without_entries(spec: ModelSpec, checkpoints: Checkpoints, study_folder: Path) -> list[ListedCheckpoint]:
    """If the study lists no steps: one revision, one saved model, or every checkpoint in a run's folder."""
    source = _fill(spec.source or "", None)
    folder = local_folder(source, study_folder)
    if folder is None or checkpoints.revision:
        entry = CheckpointEntry(revision=_fill(checkpoints.revision or "main", None))
        return [_from_entry(spec, entry, None, lambda _: folder)]
    folders = step_folders(folder)
    if not folders or (is_saved_model(folder) and STEP_FOLDER.fullmatch(folder.name)):
        return [local_checkpoint(source, folder, None, read_trainer_state(folder))]
    # The model that a Trainer leaves beside its checkpoints is usually a copy of one. There is a warning if it is not.
    listed = []
    for step, path in sorted(folders.items()):
        if not _is_excluded(checkpoints, step, path.name):
            listed.append(local_checkpoint(source, path, step, read_trainer_state(path)))
    return listed


def _from_recipe(recipe: TrainingRecipe, checkpoints: Checkpoints, folder: Path) -> list[ListedCheckpoint]:
    steps = [entry.step for entry in checkpoints.steps] if checkpoints.steps else recipe.save_steps
    listed = []
    for step in steps:
        if step not in recipe.save_steps:
            raise ProbesweepError(f"Step {step} is not among the `save_steps`.")
        name = f"checkpoint-{step}"
        listed.append(ListedCheckpoint(name, step, None, "trained", None, folder / name))
    return listed


def _with_tokens(checkpoint: ListedCheckpoint, tokens_per_step: int | None) -> ListedCheckpoint:
    """Fill in the number of training tokens, if the study does not give it."""
    if checkpoint.tokens is not None:
        return checkpoint
    if not tokens_per_step and checkpoint.folder is None and PYTHIA.fullmatch(checkpoint.source):
        tokens_per_step = PYTHIA_TOKENS_PER_STEP
    if tokens_per_step and checkpoint.step is not None:
        return replace(checkpoint, tokens=checkpoint.step * tokens_per_step)
    return replace(checkpoint, tokens=checkpoint.recorded_tokens)


def _check_names_and_order(listed: list[ListedCheckpoint]) -> None:
    names = [checkpoint.name for checkpoint in listed]
    for name, count in Counter([*names, UNTRAINED]).items():
        if count > 1:
            raise ProbesweepError(f"Two checkpoints would be named '{name}'. Does `revision` lack {{step}}?")
    for earlier, later in pairwise(checkpoint for checkpoint in listed if checkpoint.step is not None):
        tokens_decrease = earlier.tokens is not None and later.tokens is not None and earlier.tokens > later.tokens
        if earlier.step == later.step or tokens_decrease:
            raise ProbesweepError(
                f"The order of {earlier.name} and {later.name} is unclear. Give each its `step` and `tokens`."
            )


def list_checkpoints(spec: ModelSpec, study_folder: Path, trained: Path | None = None) -> list[ListedCheckpoint]:
    """The checkpoints in the order of training. `trained` is the folder that a `train` recipe will write to."""
    checkpoints = spec.checkpoints or Checkpoints()
    tokens_per_step = spec.tokens_per_step
    if spec.train and trained:
        tokens_per_step = tokens_per_step or spec.train.tokens_per_step
        found = _from_recipe(spec.train, checkpoints, trained)
    elif checkpoints.steps:
        entries = [entry for entry in checkpoints.steps if not _is_excluded(checkpoints, entry.step, entry.revision)]
        find_folder = cache(partial(local_folder, study_folder=study_folder))
        found = [_from_entry(spec, entry, checkpoints.revision, find_folder) for entry in entries]
    else:
        found = _without_entries(spec, checkpoints, study_folder)

    return in_training_order([c for c in found if not _is_excluded(checkpoints, c.step, c.name)], tokens_per_step)


def in_training_order(found: list[ListedCheckpoint], tokens_per_step: int | None) -> list[ListedCheckpoint]:
    """The checkpoints in order, with their numbers of training tokens filled in."""
    listed = [_with_tokens(checkpoint, tokens_per_step) for checkpoint in found]
    if not listed:
        raise ProbesweepError("`exclude` leaves no checkpoint.")
    if any(checkpoint.tokens for checkpoint in listed):
        listed = [replace(c, tokens=0) if c.step == 0 and c.tokens is None else c for c in listed]
    listed.sort(key=lambda checkpoint: (checkpoint.step is None, checkpoint.step or 0))
    _check_names_and_order(listed)
    return listed


def unused_exclusions(spec: ModelSpec, study_folder: Path) -> list[int | str]:
    """Entries of `exclude` that match no checkpoint, as a misspelt one would. A run's folder is checked apart."""
    if spec.train or not spec.checkpoints or not spec.checkpoints.exclude or run_folder(spec, study_folder):
        return []
    checkpoints = spec.checkpoints
    known: set[int | str | None] = {"main"}
    for entry in checkpoints.steps or ():
        known |= {entry.step, entry.revision, _step_in(entry.revision or ""), f"step{entry.step}"}
        known.add(_fill(checkpoints.revision or "", entry.step or 0))
    source = spec.source or ""
    if not PLACEHOLDER.search(source) and (folder := local_folder(source, study_folder)):
        for step, path in step_folders(folder).items():
            known |= {step, path.name}
    return [name for name in checkpoints.exclude if name not in known]
