"""Which checkpoints a model entry means, under each way in which suites name them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.models.files import ADAPTER_CONFIG, CONFIG, GATHER, SHARES, file_names, matching, read_json
from probesweep.models.known import PYTHIA, PYTHIA_TOKENS_PER_STEP
from probesweep.planning.paths import locate
from probesweep.study.models import PYTHIA_STEPS, CheckpointEntry, Checkpoints, ModelSpec

STEP_FOLDER = re.compile(r"(?:checkpoint|step|global_step)[-_]?(\d+)")
STEP_IN_REVISION = re.compile(r"step[-_]?(\d+)(k?)(?![\d.])")
TOKENS_IN_REVISION = re.compile(r"tokens(\d+)B")
HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
TRAINER_STATE = "trainer_state.json"
PLACEHOLDER = re.compile(r"\{step(_k|:0\d+d?)?\}")


@dataclass(frozen=True)
class Member:
    name: str
    step: int | None
    tokens: int | None
    source: str
    revision: str | None  # on the Hub
    folder: Path | None  # or local
    recorded_tokens: int | None = None  # in its name or its files; what the study says goes first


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
    def value(match: re.Match[str]) -> str:
        if step is None:
            raise ProbesweepError(f"'{template}' needs a step: list them under `checkpoints`.")
        if match[1] == "_k" and step % 1000:
            raise ProbesweepError(f"'{template}' counts in thousands, but step {step} is not a multiple of 1000.")
        return str(step // 1000) if match[1] == "_k" else format(step, (match[1] or "")[1:])

    return PLACEHOLDER.sub(value, template)


def _step_folders(run: Path) -> dict[int, Path]:
    found: dict[int, Path] = {}
    for path in sorted(run.iterdir()):
        if (match := STEP_FOLDER.fullmatch(path.name)) and path.is_dir():
            if (step := int(match[1])) in found:
                raise ProbesweepError(f"{found[step]} and {path} are both step {step}. Move one away.")
            found[step] = path
    return found


def _step_in(revision: str) -> int | None:
    match = STEP_IN_REVISION.search(revision)
    return int(match[1]) * (1000 if match[2] else 1) if match else None


def _tokens_in(name: str) -> int | None:
    match = TOKENS_IN_REVISION.search(name)
    return int(match[1]) * 10**9 if match else None


def _is_saved_model(folder: Path) -> bool:
    return (folder / CONFIG).is_file() or (folder / ADAPTER_CONFIG).is_file()


def _local_member(source: str, folder: Path, step: int | None, tokens: int | None) -> Member:
    if not _is_saved_model(folder):
        cure = "An unfinished checkpoint can be left out with `checkpoints: {exclude: [...]}`."
        raise ProbesweepError(
            f"{folder} has no {CONFIG}, so it is neither a saved model nor a run with checkpoint-N or stepN "
            f"folders. {GATHER if matching(file_names(folder), SHARES) else cure}"
        )
    if step is None and (match := STEP_FOLDER.fullmatch(folder.name)):
        step = int(match[1])
    state = read_json(folder / TRAINER_STATE) if (folder / TRAINER_STATE).is_file() else {}
    step = state.get("global_step") if step is None else step
    # A Trainer that does not count tokens writes 0.
    recorded = state.get("num_input_tokens_seen") or _tokens_in(folder.name)
    return Member(folder.name, step, tokens, source, None, folder, recorded)


def _member(
    spec: ModelSpec, entry: CheckpointEntry, template: str | None, find: Callable[[str], Path | None]
) -> Member:
    written = entry.source or spec.source or ""
    source = _fill(written, entry.step)
    own_source = entry.source is not None or source != written
    revision = entry.revision or (_fill(template, entry.step) if template else None)
    step = entry.step if entry.step is not None else _step_in(revision or "")
    if folder := find(source):
        if revision:
            folder /= revision
        elif not own_source:
            steps = _step_folders(folder)
            if step not in steps:
                raise ProbesweepError(f"{folder} has no checkpoint of step {step}. It has: {sorted(steps)}.")
            folder = steps[step or 0]
        member = _local_member(source, folder, step, entry.tokens)
        named_by_step = own_source and step is not None and _step_in(member.name) != step
        name = f"step{step}" if named_by_step and not STEP_FOLDER.fullmatch(member.name) else member.name
        return replace(member, name=name)
    if revision is None and not own_source:
        revision = f"step{step}"
    if revision == "main" and step is None and PYTHIA.fullmatch(source):
        step = PYTHIA_STEPS[-1]
    revision = revision or "main"
    name = f"step{step}" if own_source and step is not None and revision == "main" else revision
    return Member(name, step, entry.tokens, source, revision, None, _tokens_in(revision))


def _discovered(spec: ModelSpec, checkpoints: Checkpoints, study_folder: Path) -> list[Member]:
    source = _fill(spec.source or "", None)
    folder = local_folder(source, study_folder)
    if folder is None or checkpoints.revision:
        entry = CheckpointEntry(revision=_fill(checkpoints.revision or "main", None))
        return [_member(spec, entry, None, lambda _: folder)]
    # The model that the Trainer leaves beside its checkpoints is usually a copy of one. The plan warns if it is not.
    steps = _step_folders(folder)
    if not steps or (_is_saved_model(folder) and STEP_FOLDER.fullmatch(folder.name)):
        return [_local_member(source, folder, None, None)]
    wanted = {n: path for n, path in sorted(steps.items()) if not {n, path.name} & set(checkpoints.exclude)}
    return [_local_member(source, path, step, None) for step, path in wanted.items()]


def _with_tokens(member: Member, tokens_per_step: int | None) -> Member:
    if member.tokens is not None:
        return member
    is_pythia = member.folder is None and PYTHIA.fullmatch(member.source)
    rate = tokens_per_step or (PYTHIA_TOKENS_PER_STEP if is_pythia else None)
    return replace(member, tokens=member.step * rate if rate and member.step is not None else member.recorded_tokens)


def members(spec: ModelSpec, study_folder: Path, trained: Path | None = None) -> list[Member]:
    """In order of training. `trained` is where the checkpoints of a `train` recipe will be."""
    checkpoints = spec.checkpoints or Checkpoints()
    tokens_per_step = spec.tokens_per_step
    if spec.train and trained:
        tokens_per_step = tokens_per_step or spec.train.tokens_per_step
        steps = [entry.step for entry in checkpoints.steps] if checkpoints.steps else spec.train.save_steps
        if unsaved := [step for step in steps if step not in spec.train.save_steps]:
            raise ProbesweepError(f"Step {unsaved[0]} is not among the `save_steps`.")
        found = [Member(f"checkpoint-{n}", n, None, "trained", None, trained / f"checkpoint-{n}") for n in steps]
    elif checkpoints.steps:
        entries = [e for e in checkpoints.steps if not {e.step, e.revision} & set(checkpoints.exclude)]
        find = cache(partial(local_folder, study_folder=study_folder))
        found = [_member(spec, entry, checkpoints.revision, find) for entry in entries]
    else:
        found = _discovered(spec, checkpoints, study_folder)

    result = [_with_tokens(m, tokens_per_step) for m in found if not {m.step, m.name} & set(checkpoints.exclude)]
    if any(member.tokens for member in result):
        result = [replace(m, tokens=0) if (m.step, m.tokens) == (0, None) else m for m in result]
    if not result:
        raise ProbesweepError("`exclude` leaves no checkpoint.")
    for name, count in Counter([*(member.name for member in result), "untrained"]).items():
        if count > 1:
            raise ProbesweepError(f"Two checkpoints would be named '{name}'. Does `revision` lack {{step}}?")
    result.sort(key=lambda member: (member.step is None, member.step or 0))
    for a, b in pairwise(member for member in result if member.step is not None):
        if a.step == b.step or (a.tokens is not None and b.tokens is not None and a.tokens > b.tokens):
            raise ProbesweepError(f"The order of {a.name} and {b.name} is unclear. Give each its `step` and `tokens`.")
    return result


def idle_exclusions(spec: ModelSpec, study_folder: Path) -> list[int | str]:
    """Entries of `exclude` that leave nothing out, as a misspelt one would."""
    if spec.train or not spec.checkpoints or not spec.checkpoints.exclude:
        return []
    checkpoints = spec.checkpoints
    known: set[int | str | None] = {"main"}
    for entry in checkpoints.steps or ():
        known |= {entry.step, entry.revision, _step_in(entry.revision or ""), f"step{entry.step}"}
        known.add(_fill(checkpoints.revision or "", entry.step or 0))
    if not PLACEHOLDER.search(spec.source or "") and (folder := local_folder(spec.source or "", study_folder)):
        known |= {name for step, path in _step_folders(folder).items() for name in (step, path.name)}
    return [name for name in checkpoints.exclude if name not in known]
