"""The file being read, and what the user is told about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from probesweep.errors import ProbesweepError
from probesweep.study.tasks import FileTask


@dataclass(frozen=True)
class Source:
    path: str
    spec: FileTask
    warnings: list[str] = field(default_factory=list)

    def error(self, message: str, place: str = "") -> ProbesweepError:
        return ProbesweepError(f"{place or self.path}: {message}")

    def warn(self, message: str, place: str = "") -> None:
        self.warnings.append(f"{place or self.path}: {message}")

    def place(self, number: int, unit: str = "line") -> str:
        return f"{self.path}, {unit} {number}"


def shown(value: str) -> str:
    """A value from the file, short and safe to print."""
    return repr(value if len(value) <= 40 else f"{value[:37]}...")


def listed(values: Sequence[str], most: int = 30) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
