"""The built-in kinds of probe, with their options, versions and costs, and the parsing of a study's `probes`.

Planning imports this module, so a kind imports its numerical code only where it scores or fits.
Add a new kind to `KINDS`.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.probe import PAPER_PORTIONS, OptionallyScaledProbe, Portions, Probe, ProblemSize, Tolerance
from probesweep.probes.score import Score
from probesweep.probes.user_probe import UserProbe
from probesweep.study.base import Natural, Positive
from probesweep.tasks.rows import Target
from probesweep.tasks.task import Task
from probesweep.user_code import IMPORT_PATH

if TYPE_CHECKING:
    from probesweep.probes.fitted import Fitted
    from probesweep.probes.probe_input import Indices, ProbeInput

RIDGE_PENALTIES = 15  # the number that are tried
# If rows x classes exceeds this, the ridge probe is calibrated on a sample of the groups.
RIDGE_CALIBRATION_ENTRIES = 2_000_000

# For the estimates of time, on one core.
RIDGE_FLOPS = 3e10
RIDGE_REPEATS_SECONDS = 0.07  # the many small fits that the confidence interval needs
LOGISTIC_REPEATS_SECONDS = 0.08
NETWORK_FLOPS = 5e10
MLP_USUAL_EPOCHS = 15  # before early stopping, weighted by the sizes of the portions

# The MLP warns if the rows outside the commonest label are below both this number and this share of all rows.
MLP_MIN_RARE_ROWS = 200
MLP_MIN_RARE_SHARE = 0.1


class RidgeProbe(Probe):
    """An online code with ridge regression in closed form. Each block is predicted from earlier labels only."""

    version = 3
    tolerance = Tolerance(code=0.01, metric=0.01, shift=1e-4)  # allows for choosing a neighbouring penalty
    presets: ClassVar = {"ridge": {}}
    linear = True

    kind: Literal["ridge"] = "ridge"
    portions: Portions = PAPER_PORTIONS

    @property
    def targets(self) -> tuple[Target, ...]:
        return ("classes", "numbers")

    def seconds(self, size: ProblemSize) -> float:
        flops = calibration_seconds = 0.0
        for portion in self.portions[:-1]:
            rows = size.rows * portion / 100
            smaller, larger = sorted((rows, size.width))
            flops += (3 * larger + 8 * smaller) * smaller**2
            entries = rows * size.classes
            calibration_seconds += 3e-6 * min(entries, RIDGE_CALIBRATION_ENTRIES) + 4e-8 * entries
        return RIDGE_REPEATS_SECONDS + flops / RIDGE_FLOPS + calibration_seconds

    def memory_bytes(self, size: ProblemSize) -> int:
        entries = size.rows * size.classes
        eigenvectors = 48 * min(size.rows, size.width) * size.width
        calibration = 8 * RIDGE_PENALTIES * min(entries, RIDGE_CALIBRATION_ENTRIES)
        return 10**8 + eigenvectors + calibration + 16 * entries

    def score_classes(self, data: "ProbeInput") -> Score:
        from probesweep.probes.online_code import decodable_score
        from probesweep.probes.ridge_regression import RidgePredictor

        return decodable_score(data, self.portions, RidgePredictor(data))

    def fit(self, data: "ProbeInput", rows: "Indices") -> "Fitted":
        from probesweep.probes.ridge_regression import fit_ridge

        return fit_ridge(data, rows)


class LogisticProbe(Probe):
    """A decodable online code with logistic regression. Its penalty is chosen from the labels already sent."""

    version = 2
    tolerance = Tolerance(code=0.05, metric=0.02, shift=1e-3)
    presets: ClassVar = {"logistic": {}}
    linear = True

    kind: Literal["logistic"] = "logistic"
    portions: Portions = PAPER_PORTIONS

    def seconds(self, size: ProblemSize) -> float:
        return LOGISTIC_REPEATS_SECONDS + size.rows * (
            size.width * (1.5e-8 + 3e-9 * size.classes) + 1e-6 * size.classes
        )

    def memory_bytes(self, size: ProblemSize) -> int:
        return 4 * size.rows * size.width + 40 * size.rows * size.classes + 100 * size.width * size.classes

    def score_classes(self, data: "ProbeInput") -> Score:
        from probesweep.probes.logistic_regression import LogisticPredictor
        from probesweep.probes.online_code import decodable_score

        # The predictor's scale was chosen for a fit to half as many rows. Without `rescale`, that error makes the
        # code longer, and makes it vary by more than the interval can see.
        return decodable_score(data, self.portions, LogisticPredictor(data), rescale=True)

    def fit(self, data: "ProbeInput", rows: "Indices") -> "Fitted":
        from probesweep.probes.logistic_regression import LogisticPredictor

        return LogisticPredictor(data).fit(rows)


class NetworkProbe(OptionallyScaledProbe):
    """The options and costs that are shared by the kinds that train a neural network."""

    random_weights = True

    width: Positive | None = None  # of the hidden layers; by default a quarter of the input's width
    depth: Natural  # the number of hidden layers
    learning_rate: float = Field(default=1e-3, gt=0)
    batch: Positive
    epochs: Positive

    def layer_sizes(self, inputs: int, classes: int) -> list[int]:
        hidden = [self.width or max(inputs // 4, 1)] * self.depth
        return [inputs, *hidden, classes]

    def _parameters(self, size: ProblemSize) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.layer_sizes(size.width, size.classes)))

    def _training_seconds(self, size: ProblemSize, rows_seen: float) -> float:
        # Adam's pass over the weights costs about as much as ten more rows in the batch.
        flops_per_row = 4 * self._parameters(size) * (1 + 10 / self.batch)
        return 0.02 + rows_seen * (flops_per_row / NETWORK_FLOPS + 2e-9 * size.width)

    def memory_bytes(self, size: ProblemSize) -> int:
        return 12 * size.rows * size.width + 24 * size.rows * size.classes + 24 * self._parameters(size)


class MlpProbe(NetworkProbe):
    """The first paper's probe: an online code with a small MLP, with early stopping on development rows."""

    version = 3
    # Near chance, rounding decides whether training gets anywhere. The limits for such outliers are three times the
    # differences that were seen between an AMD and an Intel processor.
    tolerance = Tolerance(
        code=0.15, metric=0.26, shift=1e-3, outlier_share=0.04, outlier_code=0.39, outlier_code_near_chance=0.87
    )
    presets: ClassVar = {"paper": {}}

    kind: Literal["mlp"] = "mlp"
    depth: Natural = 2
    batch: Positive = 20
    epochs: Positive = 40
    patience: Positive = 5
    keep_groups: bool = False
    portions: Portions = PAPER_PORTIONS

    @property
    def splits_groups(self) -> bool:
        return not self.keep_groups

    def check(self, task: Task) -> list[str]:
        warnings = super().check(task)
        # Only tasks from files are warned about, because the paper itself splits the built-in minimal pairs.
        has_groups = task.rows and task.sources and len(set(task.rows.groups)) < task.n_rows
        if self.splits_groups and has_groups and not task.has_spans:
            warnings.append(
                f"the probe '{self.name}' splits rows at random, as the paper does, and so separates the rows of a "
                "pair or `group`. Set `keep_groups: true` on it to keep them together."
            )
        return warnings

    def check_labels(self, counts: Sequence[int]) -> list[str]:
        rare = sum(counts) - max(counts, default=0)
        if rare >= min(MLP_MIN_RARE_ROWS, MLP_MIN_RARE_SHARE * sum(counts)):
            return []
        return [
            f"only {rare} of {sum(counts):,} rows lie outside the commonest label. The probe '{self.name}' uses a "
            "tenth of them for early stopping, so it can stay at chance even if the labels are decodable. "
            "Use `logistic` too."
        ]

    def seconds(self, size: ProblemSize) -> float:
        rows_per_epoch = 0.8 * size.rows * sum(self.portions) / 100
        return self._training_seconds(size, rows_per_epoch * min(self.epochs, MLP_USUAL_EPOCHS))

    def score_classes(self, data: "ProbeInput") -> Score:
        from probesweep.probes.mlp_training import score_mlp

        return score_mlp(data, self)

    def fit(self, data: "ProbeInput", rows: "Indices") -> "Fitted":
        from probesweep.probes.mlp_training import fit_mlp

        return fit_mlp(data, self, rows)


class CvProbe(NetworkProbe):
    """The second paper's classification heads, scored by cross-validation."""

    version = 3
    tolerance = Tolerance(code=0, metric=0.16, shift=1e-3)
    presets: ClassVar = {"cv-simple": {}, "cv-layers": {"depth": 1}}
    makes_code = False

    kind: Literal["cv"] = "cv"
    width: Positive = 128
    depth: Natural = 0
    batch: Positive = 32
    epochs: Positive = 25
    dropout: float = Field(default=0.2, ge=0, lt=1)
    folds: int = Field(default=3, ge=2, le=10)

    def check(self, task: Task) -> list[str]:
        if task.label_counts:
            require_rows_for_folds(self.folds, max(task.label_counts.values()))
        return [f"the probe '{self.name}' makes its own folds and ignores `split`."] if task.test_counts else []

    def seconds(self, size: ProblemSize) -> float:
        rows_seen = size.rows * (self.folds - 1) * self.epochs
        # Dropout draws a random number for each input.
        dropout_seconds = 3e-9 * rows_seen * size.width if self.dropout else 0
        return self._training_seconds(size, rows_seen) + dropout_seconds

    def score_classes(self, data: "ProbeInput") -> Score:
        from probesweep.probes.mlp_training import score_cv

        return score_cv(data, self)

    def fit(self, data: "ProbeInput", rows: "Indices") -> "Fitted":
        from probesweep.probes.mlp_training import fit_cv

        return fit_cv(data, self, rows)


def require_rows_for_folds(folds: int, largest_class: int) -> None:
    if largest_class < folds:
        raise ProbesweepError(
            f"No class has more than {largest_class} rows, which cannot fill {folds} folds. Lower the probe's `folds`."
        )


KINDS: dict[str, type[Probe]] = {"mlp": MlpProbe, "ridge": RidgeProbe, "logistic": LogisticProbe, "cv": CvProbe}
PRESETS = {name: {"kind": kind, **options} for kind, probe in KINDS.items() for name, options in probe.presets.items()}


def probe_class(kind: str) -> type[Probe]:
    """The class for a `probe_kind` of the results. A user's own code is not imported."""
    if IMPORT_PATH.fullmatch(kind):
        return UserProbe
    if kind not in KINDS:
        raise ProbesweepError(f"This release of probesweep does not know the probe kind '{kind}'. Upgrade it.")
    return KINDS[kind]


def versions(probes: Iterable[Probe] = ()) -> dict[str, int | str]:
    """The version of every built-in kind, and of any other kind among `probes`."""
    built_in: dict[str, int | str] = {kind: probe.version for kind, probe in KINDS.items()}
    return built_in | {probe.kind: probe.full_version() for probe in probes}


def _parse_entry(value: Any) -> Any:
    """An entry of `probes` is a preset's name, a `package:Class`, or a mapping of options."""
    entry = {"name": value} if isinstance(value, str) else value
    if not isinstance(entry, dict):
        return entry
    name = str(entry.get("name"))
    preset = {"kind": name} if IMPORT_PATH.fullmatch(name) else PRESETS.get(name, {})
    if "kind" not in entry and not preset:
        hint = suggestion(name, PRESETS)
        raise ValueError(f"unknown probe {entry.get('name')!r}. {hint} Your own probe needs a `kind`.")
    kind = str(entry.get("kind", preset.get("kind")))
    if kind not in KINDS and not IMPORT_PATH.fullmatch(kind):
        raise ValueError(f"unknown kind {kind!r}. {suggestion(kind, KINDS)} Name your own class as `package:Class`.")
    # A probe of another kind may have a preset's name, and then does not get its options.
    if kind == preset.get("kind"):
        entry = preset | entry
    return probe_class(kind).model_validate(entry)


ProbeSpec = Annotated[SerializeAsAny[Probe], BeforeValidator(_parse_entry)]
