"""What every analysis declares: the same as a `Measure`. Planning imports these, so they import NumPy on use."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from probesweep.fingerprint import fingerprint
from probesweep.probes.probe import Size, input_bytes
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.source import Source

FLOPS = 3e10


class Analysis(ABC):
    name: ClassVar[str]
    version: ClassVar[int]  # raise it when the output changes
    result: ClassVar[type]  # the dataclass that `compute` gives

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self.version)

    @abstractmethod
    def seconds(self, task: Task, width: int) -> float: ...

    def memory_bytes(self, task: Task, width: int) -> int:
        size = Size.of(task, width)
        return input_bytes(task, width) + 10**8 + 32 * min(size.rows, size.width) * size.width

    @abstractmethod
    def compute(self, source: "Source", layer: int) -> Any: ...
