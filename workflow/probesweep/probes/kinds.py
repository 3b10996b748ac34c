"""Entries of `probes`."""

from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from probesweep.errors import ProbesweepError, suggestion
from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.study.base import Name, Natural, Positive, Section


def _rising_percentages(portions: tuple[float, ...]) -> tuple[float, ...]:
    if len(portions) < 2 or portions[-1] != 100 or any(a >= b for a, b in pairwise((0, *portions))):
        raise ValueError("portions are two or more rising percentages that end with 100, as in [1, 10, 100].")
    return portions


Portions = Annotated[tuple[float, ...], AfterValidator(_rising_percentages)]
PAPER_PORTIONS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25.0, 50.0, 100.0)


class Probe(Section):
    name: Name
    kind: str

    def fingerprint(self) -> str:
        """Leaves out the name, and options at their default: a new option must not orphan stored cells."""
        options = self.model_dump(mode="json", exclude={"name", "kind"}, exclude_defaults=True)
        return fingerprint(self.kind, STAGE_VERSIONS[self.kind], options)


class MlpProbe(Probe):
    kind: Literal["mlp"] = "mlp"
    width: Positive | None = None  # a quarter of the vector's width
    depth: Natural = 2
    learning_rate: float = Field(default=1e-3, gt=0)
    batch: Positive = 20
    epochs: Positive = 40
    patience: Positive = 5
    standardize: bool = False
    keep_groups: bool = False
    portions: Portions = PAPER_PORTIONS


class RidgeProbe(Probe):
    kind: Literal["ridge"] = "ridge"
    portions: Portions = PAPER_PORTIONS


class CvProbe(Probe):
    kind: Literal["cv"] = "cv"
    width: Positive = 128
    depth: Natural = 0
    learning_rate: float = Field(default=1e-3, gt=0)
    batch: Positive = 32
    epochs: Positive = 25
    dropout: float = Field(default=0.2, ge=0, lt=1)
    folds: int = Field(default=3, ge=2, le=10)
    standardize: bool = False


def require_rows_for_folds(folds: int, largest_class: int) -> None:
    if largest_class < folds:
        raise ProbesweepError(
            f"No class has more than {largest_class} rows, which cannot fill {folds} folds. Lower the probe's `folds`."
        )


BUILT_IN: dict[str, dict[str, Any]] = {
    "paper": {"kind": "mlp"},
    "ridge": {"kind": "ridge"},
    "cv-simple": {"kind": "cv"},
    "cv-layers": {"kind": "cv", "depth": 1},
}
KINDS = ("mlp", "ridge", "cv")


def _expand(value: Any) -> Any:
    entry = {"name": value} if isinstance(value, str) else value
    if not isinstance(entry, dict):
        return entry
    built_in = BUILT_IN.get(str(entry.get("name")), {})
    if "kind" not in entry and not built_in:
        cure = suggestion(str(entry.get("name")), BUILT_IN)
        raise ValueError(f"unknown probe {entry.get('name')!r}. {cure} Your own probe needs a `kind`.")
    if "kind" in entry and entry["kind"] not in KINDS:
        raise ValueError(f"unknown kind {entry['kind']!r}. {suggestion(str(entry['kind']), KINDS)}")
    return built_in | entry if entry.get("kind") in (None, built_in.get("kind")) else entry


def _tag(value: Any) -> str:
    return f"<{value.get('kind') if isinstance(value, dict) else getattr(value, 'kind', None)}>"


ProbeSpec = Annotated[
    Annotated[MlpProbe, Tag("<mlp>")] | Annotated[RidgeProbe, Tag("<ridge>")] | Annotated[CvProbe, Tag("<cv>")],
    Discriminator(_tag),
    BeforeValidator(_expand),
]
