"""How a study differs from the one that its results came from, in words."""

import json
from collections.abc import Iterator
from typing import Any

from probesweep.fingerprint import STAGE_VERSIONS
from probesweep.formats import read_record
from probesweep.probes.kinds import versions as probe_versions
from probesweep.store.resolved import ResolvedStudy
from probesweep.version import __version__

NAMES_SHOWN = 4


def _differences(what: str, before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    added, removed = [n for n in now if n not in before], [n for n in before if n not in now]
    changed = [name for name in now if before.get(name, now[name]) != now[name]]
    for verb, names in (("added", added), ("removed", removed), ("changed", changed)):
        if names:
            more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
            yield f"{what} {verb}: {', '.join(names[:NAMES_SHOWN])}{more}"


def changes(resolved: ResolvedStudy) -> list[str] | None:
    """None if the study has no results yet."""
    results = resolved.results
    if not (last := read_record(results / "provenance.json") or read_record(results / "previous/provenance.json")):
        return None
    before, now = last["study"], resolved.study.model_dump(mode="json")
    found = [
        *_differences(
            "checkpoints",
            {f"{c['model']} {c['checkpoint']}": c.get("encoder") for c in last["checkpoints"]},
            # Format 1 did not record the encoder.
            {str(c): c.encoder.fingerprint if "analyses" in before else None for c in resolved.checkpoints},
        ),
        *_differences(
            "tasks",
            {task["name"]: task["fingerprint"] for task in last["tasks"]},
            {task.name: task.fingerprint for task in resolved.tasks},
        ),
    ]
    for key in (key for key in now if key in before and before[key] != now[key]):
        if key == "probes":
            found += _differences(key, *({entry["name"]: entry for entry in side[key]} for side in (before, now)))
        elif key in ("models", "tasks", "figures"):
            found += [] if found and key != "figures" else [f"settings of the {key}"]
        else:
            found.append(f"{key}: {json.dumps(before[key])} to {json.dumps(now[key])}")
    versions = STAGE_VERSIONS | probe_versions(resolved.study.probes)
    then = {name: last["stage_versions"].get(name, version) for name, version in versions.items()}
    found += _differences("versions", then, versions)
    return found + ([] if __version__ in last["packages"]["probesweep"].split(", ") else ["the version of probesweep"])
