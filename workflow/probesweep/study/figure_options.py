"""The `figures` key of the study file."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from probesweep.study.base import Name, Natural, Section

# The text widths of the ACL style, which is the narrowest of the usual two-column styles.
PAPER_INCHES = {"column": 3.03, "page": 6.3}
SCREEN_DPI = 120
PRINT_DPI = 300
# The metrics of scores.parquet. results/metrics.py describes each.
MetricName = Literal[
    "compression",
    "compression_nats",
    "codelength",
    "bits_saved",
    "test_bits_saved",
    "accuracy",
    "f1_macro",
    "f1_weighted",
    "qwk",
    "pair_accuracy",
    "r2",
    "pearson",
    "spearman",
]


def _check_width(width: object) -> object:
    if width not in ("auto", *PAPER_INCHES) and not (isinstance(width, int | float) and 2.5 <= width <= 20):
        raise ValueError("expected auto, column, page, or a number of inches from 2.5 to 20.")
    return width


class FigureOptions(Section):
    metric: MetricName = "compression"
    formats: list[Literal["png", "pdf", "svg"]] = Field(default=["png", "pdf"], min_length=1)
    dpi: int | None = Field(default=None, ge=30, le=600)
    width: Annotated[Literal["auto", "column", "page"] | float, BeforeValidator(_check_width)] = "auto"
    titles: bool = True
    x: Literal["tokens", "steps"] = "tokens"
    scale: Literal["auto", "linear", "log"] = "auto"
    layers: list[Natural] = []
    labels: dict[str, Name] = {}

    @property
    def inches(self) -> float | None:
        """The width of every figure, or None if it depends on the number of panels."""
        return PAPER_INCHES.get(self.width) if isinstance(self.width, str) else self.width

    @property
    def resolution(self) -> int:
        return self.dpi or (PRINT_DPI if self.inches else SCREEN_DPI)
