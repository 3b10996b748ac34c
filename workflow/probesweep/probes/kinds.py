"""The kinds of probe, and the entries of `probes` that name them. A new kind is added to `KINDS`."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.cv import CvProbe
from probesweep.probes.logistic import LogisticProbe
from probesweep.probes.mlp import MlpProbe
from probesweep.probes.probe import Probe
from probesweep.probes.ridge import RidgeProbe
from probesweep.probes.user import CLASS_NAME, UserProbe

KINDS: dict[str, type[Probe]] = {
    probe.model_fields["kind"].default: probe for probe in (MlpProbe, RidgeProbe, LogisticProbe, CvProbe)
}
PRESETS = {name: {"kind": kind, **options} for kind, probe in KINDS.items() for name, options in probe.presets.items()}


def probe_class(kind: str) -> type[Probe]:
    """For a `probe_kind` of the results. It imports no user's code."""
    if CLASS_NAME.fullmatch(kind):
        return UserProbe
    if kind not in KINDS:
        raise ProbesweepError(f"This probesweep does not know the probe kind '{kind}'. Upgrade it.")
    return KINDS[kind]


def versions(probes: Iterable[Probe] = ()) -> dict[str, int | str]:
    """Of every built-in kind, and of any other among `probes`."""
    return {kind: probe.version for kind, probe in KINDS.items()} | {p.kind: p.full_version() for p in probes}


def _parse(value: Any) -> Any:
    entry = {"name": value} if isinstance(value, str) else value
    if not isinstance(entry, dict):
        return entry
    name = str(entry.get("name"))
    preset = {"kind": name} if CLASS_NAME.fullmatch(name) else PRESETS.get(name, {})
    if "kind" not in entry and not preset:
        cure = suggestion(name, PRESETS)
        raise ValueError(f"unknown probe {entry.get('name')!r}. {cure} Your own probe needs a `kind`.")
    kind = str(entry.get("kind", preset.get("kind")))
    if kind not in KINDS and not CLASS_NAME.fullmatch(kind):
        raise ValueError(f"unknown kind {kind!r}. {suggestion(kind, KINDS)} Name your own class as `package:Class`.")
    return probe_class(kind).model_validate(preset | entry if kind == preset.get("kind") else entry)


ProbeSpec = Annotated[SerializeAsAny[Probe], BeforeValidator(_parse)]
