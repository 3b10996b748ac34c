"""What an intervention needs of a model."""

from typing import TYPE_CHECKING

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from probesweep.models.loading import LoadedModel


class UnsupportedError(ProbesweepError):
    """Why an intervention cannot be made on a model. The model is left out with a warning, and the study goes on."""


def require_head(loaded: "LoadedModel", causal: bool = False) -> None:
    if not loaded.head_kind:
        raise UnsupportedError(loaded.no_head)
    if causal and loaded.head_kind != "causal":
        raise UnsupportedError("it is a masked model, and predicts no next word")
