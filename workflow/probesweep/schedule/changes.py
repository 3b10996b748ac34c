"""How a study differs from the one that its results came from, in words."""

import json
from typing import Any

from probesweep.formats import read_record
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.version import __version__

NAMES_SHOWN = 4


def _differences(what: str, before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    names_by_verb = {
        "added": [name for name in now if name not in before],
        "removed": [name for name in before if name not in now],
        "changed": [name for name in now if name in before and before[name] != now[name]],
    }
    found = []
    for verb, names in names_by_verb.items():
        if names:
            more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
            found.append(f"{what} {verb}: {', '.join(names[:NAMES_SHOWN])}{more}")
    return found


def _by_name(entries: list[Any]) -> dict[str, Any]:
    return {entry if isinstance(entry, str) else entry["name"]: entry for entry in entries}


def _with_new_keys(before: Any, now: Any) -> Any:
    """An earlier release recorded none of the keys that were added since, which is no change of the study."""
    if isinstance(before, dict) and isinstance(now, dict):
        return now | {key: _with_new_keys(value, now.get(key)) for key, value in before.items()}
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        return [_with_new_keys(old, new) for old, new in zip(before, now, strict=True)]
    return before


def changes(resolved: ResolvedStudy) -> list[str] | None:
    """None if the study has no results yet."""
    results = resolved.results
    last = read_record(results / "provenance.json") or read_record(results / "previous/provenance.json")
    if not last:
        return None
    before = last["study"]
    now = resolved.study.model_dump(mode="json")
    if __version__ not in last["packages"]["probesweep"].split(", "):
        before = _with_new_keys(before, now)

    encoders = {str(checkpoint): checkpoint.encoder.fingerprint for checkpoint in resolved.checkpoints}
    encoders_before = {}
    for entry in last["checkpoints"]:
        name = f"{entry['model']} {entry['checkpoint']}"
        # Format 1 did not record the encoder.
        encoders_before[name] = entry.get("encoder", encoders.get(name))
    found = _differences("checkpoints", encoders_before, encoders)
    tasks_before = {task["name"]: task["fingerprint"] for task in last["tasks"]}
    found += _differences("tasks", tasks_before, {task.name: task.fingerprint for task in resolved.tasks})

    for key in now:
        if key not in before or before[key] == now[key]:
            continue
        if key in ("probes", "analyses"):
            found += _differences(key, _by_name(before[key]), _by_name(now[key]))
        elif key not in ("models", "tasks", "figures"):
            found.append(f"{key}: {json.dumps(before[key])} to {json.dumps(now[key])}")
        elif key == "figures" or not found:
            found.append(f"settings of the {key}")

    versions_before = {name: last["stage_versions"].get(name, version) for name, version in resolved.versions.items()}
    found += _differences("versions", versions_before, resolved.versions)
    if __version__ not in last["packages"]["probesweep"].split(", "):
        found.append("the version of probesweep")
    return found
