"""A language model's head, cut down to a few tokens. Log-odds between two of them need no other logits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from probesweep.interventions.blocks import trial_inputs
from probesweep.models.loading import LoadedModel
from probesweep.models.streaming import is_plain_weight


@contextmanager
def narrow_head(loaded: LoadedModel, tokens: Sequence[int]) -> Iterator[dict[int, int]]:
    """Gives the column of each token in the logits. The head stays whole if a trial shows that it cannot be cut."""
    model = loaded.language_model
    head = model.get_output_embeddings()
    if not isinstance(head, torch.nn.Linear) or not is_plain_weight(head.weight):
        yield {token: token for token in tokens}
        return

    # Built on no device, so that no random numbers are drawn for weights that are replaced at once.
    narrow = torch.nn.Linear(head.in_features, len(tokens), bias=False, device="meta")
    narrow.weight = torch.nn.Parameter(head.weight[list(tokens)], requires_grad=False)
    if head.bias is not None:
        narrow.bias = torch.nn.Parameter(head.bias[list(tokens)], requires_grad=False)
    name = next(name for name, module in model.named_modules() if module is head)
    inputs = trial_inputs(loaded)
    expected = model(**inputs).logits[..., list(tokens)]
    try:
        model.set_submodule(name, narrow)
        try:
            torch.testing.assert_close(model(**inputs).logits, expected, rtol=0.02, atol=0.02)
            columns = {token: column for column, token in enumerate(tokens)}
        except (AssertionError, IndexError, RuntimeError):
            model.set_submodule(name, head)
            columns = {token: token for token in tokens}
        yield columns
    finally:
        model.set_submodule(name, head)
