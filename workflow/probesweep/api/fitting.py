"""`probesweep.fit_probe`: a probe that is fitted to all the rows, for use on other vectors."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from probesweep.api.scoring import probe_for
from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from probesweep.probes.fitted import Fitted, LayerWeights
    from probesweep.probes.probe_input import Floats


class FittedProbe:
    """What `fit_probe` returns. Its methods and attributes are named and shaped as scikit-learn's are."""

    def __init__(self, fitted: "Fitted", width: int, classes: "NDArray[Any] | None") -> None:
        self._fitted = fitted
        self.n_features_in_ = width
        self.classes_ = classes  # None for a regression

    def _outputs(self, vectors: "ArrayLike") -> "Floats":
        from probesweep.api.score_arguments import as_matrix

        x = as_matrix(vectors)
        if x.shape[1] != self.n_features_in_ or not len(x):
            raise ProbesweepError(
                f"The probe takes rows of width {self.n_features_in_}, but these have shape {x.shape}."
            )
        return self._fitted.outputs(x)

    def predict(self, vectors: "ArrayLike") -> "NDArray[Any]":
        """A label for each row, or in a regression a number."""
        outputs = self._outputs(vectors)
        predicted: NDArray[Any] = outputs[:, 0] if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]
        return predicted

    def predict_proba(self, vectors: "ArrayLike") -> "Floats":
        """Rows x classes, in the order of `classes_`."""
        import numpy as np

        if self.classes_ is None:
            raise ProbesweepError("A regression has no probabilities. Use `predict`.")
        return np.exp(self._outputs(vectors))

    @cached_property
    def _linear(self) -> "LayerWeights":
        found = self._fitted.linear_weights(self.n_features_in_)
        if found is None:
            raise AttributeError("Only a built-in probe without a hidden layer has `coef_` and `intercept_`.")
        weights, biases = found
        if self.classes_ is None:
            return weights[0], biases[0]
        return (weights[1:] - weights[:1], biases[1:] - biases[:1]) if len(weights) == 2 else found

    @property
    def coef_(self) -> "Floats":
        """The weights on the raw vectors: classes x width, or with two classes one row for the second."""
        return self._linear[0]

    @property
    def intercept_(self) -> "Floats":
        return self._linear[1]


def fit_probe(
    vectors: "ArrayLike",
    labels: "ArrayLike",
    probe: str | Mapping[str, Any] | object = None,
    *,
    groups: Sequence[Hashable] | None = None,
    seed: int = 0,
    values: bool = False,
) -> FittedProbe:
    """Fit a probe to one layer's vectors. The arguments are those of `score`.

    A probe chooses its penalty or its last epoch on some of the rows, and `groups` stay whole when it does.
    """
    import numpy as np
    import pandas as pd
    from threadpoolctl import threadpool_limits

    from probesweep.api.score_arguments import input_from_arrays
    from probesweep.probes.fitting import Fitter

    data, classes = input_from_arrays(vectors, labels, groups, False, seed, values)
    spec = probe_for(probe, data.target)
    with threadpool_limits(1):
        fitted = Fitter(spec, data).fit(np.ones(len(data.x), bool))
    # NumPy would turn labels of mixed types into text.
    return FittedProbe(fitted, data.x.shape[1], None if values else pd.Series(classes).to_numpy())
