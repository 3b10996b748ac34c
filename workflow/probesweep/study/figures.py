"""The `figures` key."""

from typing import Literal

from pydantic import Field

from probesweep.study.base import Section


class FigureOptions(Section):
    metric: Literal["compression", "compression_nats", "accuracy", "f1_macro", "f1_weighted"] = "compression"
    formats: list[Literal["png", "pdf", "svg"]] = Field(default=["png", "pdf"], min_length=1)
    dpi: int = Field(default=120, ge=30, le=600)
