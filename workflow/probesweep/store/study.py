"""A study whose probes are checked too. The study package cannot do that, since each probe owns its options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from probesweep.probes.kinds import ProbeSpec
from probesweep.study.reading import read_study_file
from probesweep.study.study import StudyFile


class Study(StudyFile):
    probes: list[ProbeSpec] = Field(default=["paper"], min_length=1, validate_default=True)


def load_study(path: str | Path, overrides: Mapping[str, Any] | None = None) -> Study:
    return read_study_file(Path(path), Study, overrides)
