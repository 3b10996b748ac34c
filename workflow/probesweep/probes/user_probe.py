"""A user's own classifier or regressor, named as `package:Class`, and scored as the built-in probes are."""

import inspect
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue, PrivateAttr

from probesweep.errors import ProbesweepError
from probesweep.probes.probe import PAPER_PORTIONS, OptionallyScaledProbe, Portions, ProblemSize, Tolerance
from probesweep.probes.score import Score
from probesweep.tasks.rows import Target
from probesweep.tasks.task import Task
from probesweep.user_code import import_object, source_fingerprint

if TYPE_CHECKING:
    from probesweep.probes.fitted import Fitted
    from probesweep.probes.probe_input import Indices, ProbeInput

PREDICTION_METHODS = ("predict_proba", "decision_function", "predict")


@cache
def _class_and_version(kind: str) -> tuple[type, str]:
    """The class, and its version as it was when this process imported it."""
    found = import_object(kind, "The probe kind")
    if not inspect.isclass(found):
        raise ProbesweepError(f"The probe kind '{kind}' is not a class.")
    package = sys.modules.get(found.__module__.partition(".")[0])
    declared = [getattr(found, "version", None), getattr(package, "__version__", None)]
    versions = [str(version) for version in declared if isinstance(version, str | int | float | tuple)]
    source = source_fingerprint(base.__module__ for base in found.__mro__)
    return found, " ".join([*versions, source[:12]])


class UserProbe(OptionallyScaledProbe):
    version = 2  # of probesweep's own code that runs the user's class
    # Its sensitivity to rounding is unknown, so it gets the MLP's tolerance.
    tolerance = Tolerance(code=0.15, metric=0.26, shift=1e-3)

    options: dict[str, JsonValue] = {}  # for the class's constructor
    portions: Portions = PAPER_PORTIONS
    _instance: Any = PrivateAttr(None)

    @classmethod
    def of(cls, classifier: Any) -> "UserProbe":
        """Wrap a classifier that is given to `probesweep.score`. Nothing is stored, so it need not be importable."""
        name = (classifier if inspect.isclass(classifier) else type(classifier)).__name__
        probe = cls(name=name, kind=name)
        probe._instance = classifier
        return probe

    def full_version(self) -> str:
        _, class_version = _class_and_version(self.kind)
        return f"{self.version}: {class_version}"

    def classifier(self) -> Any:
        """The unfitted classifier, which is copied for each fit."""
        found = _class_and_version(self.kind)[0] if self._instance is None else self._instance
        try:
            model = found(**self.options) if inspect.isclass(found) else found
        except Exception as error:
            raise ProbesweepError(f"The probe '{self.name}' cannot be made from its `options`: {error}") from error
        if not hasattr(model, "fit") or not any(hasattr(model, method) for method in PREDICTION_METHODS):
            raise ProbesweepError(
                f"The probe '{self.name}' is no classifier: it needs `fit`, and one of {', '.join(PREDICTION_METHODS)}."
            )
        return model

    @property
    def targets(self) -> tuple[Target, ...]:
        """A regressor is known by scikit-learn's tags, which `RegressorMixin` sets.

        Some, such as a regression tree, predict whole numbers and so work as classifiers too.
        """
        from sklearn.base import is_regressor

        model = self.classifier()
        return ("numbers", "classes") if hasattr(model, "__sklearn_tags__") and is_regressor(model) else ("classes",)

    def check(self, task: Task) -> list[str]:
        self.classifier()
        return []

    def seconds(self, size: ProblemSize) -> float:
        """A guess: ten times scikit-learn's logistic regression."""
        return 1 + 2e-7 * size.rows * size.width * size.classes

    def memory_bytes(self, size: ProblemSize) -> int:
        return 2 * 10**8 + 24 * size.rows * (size.width + size.classes)

    def score_classes(self, data: "ProbeInput") -> Score:
        from probesweep.probes.online_code import decodable_score
        from probesweep.probes.user_classifier import ClassifierPredictor

        # Its fits may be slow, so the first blocks are coded only once, and its interval needs several seeds.
        return decodable_score(data, self.portions, ClassifierPredictor(data, self), repeats=False)

    def fit(self, data: "ProbeInput", rows: "Indices") -> "Fitted":
        from probesweep.probes.user_classifier import ClassifierPredictor, fit_regressor

        return (
            fit_regressor(data, self, rows) if data.target == "numbers" else ClassifierPredictor(data, self).fit(rows)
        )
