"""Reading and replacing what a model's blocks output, for any architecture.

The blocks are the one `ModuleList` whose outputs are the model's hidden states. Layer k is the output of block k, from
1, and the last layer lies before the final norm.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import torch

from probesweep.interventions.requirements import UnsupportedError
from probesweep.models.forward import BatchRow, Inputs, TokenIds, flat_positions, run_batches
from probesweep.models.loading import LoadedModel

# The number of values in the states of all layers that are held at once.
WINDOW_VALUES = 2**25


class _Pass(threading.local):
    """What the blocks do in this thread's forward pass. Batches run in parallel, so each thread has its own."""

    recorded: list[Any] | None = None  # collects each block's output
    layer = 0
    replacement: torch.Tensor | None = None  # for the output of `layer`


def _states_in(output: Any) -> torch.Tensor:
    """Some blocks return their states alone, and others first in a tuple."""
    states: torch.Tensor = output if isinstance(output, torch.Tensor) else output[0]
    return states


def _with_states(output: Any, states: torch.Tensor) -> Any:
    return states if isinstance(output, torch.Tensor) else (states, *output[1:])


@contextmanager
def _wrapped(module: torch.nn.Module, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Call `wrapper(forward, ...)` in place of the module's `forward`. A hook could not skip the module's work."""
    own = vars(module).get("forward")
    module.forward = partial(wrapper, module.forward)
    try:
        yield
    finally:
        del module.forward
        if own:
            module.forward = own


class Blocks:
    """A model's blocks. Get them from `blocks_of`, which also restores them."""

    def __init__(self, loaded: LoadedModel, threads: int, batch_tokens: int | None) -> None:
        self.loaded = loaded
        self.layers = range(1, loaded.shape.n_layers + 1)
        self.batch_tokens = batch_tokens
        self.run_batches = partial(run_batches, loaded, threads=threads, batch_tokens=batch_tokens)
        self._pass = _Pass()
        # What each block returned in a trial. It is set if the blocks up to a replaced layer need not run at all.
        self._stand_ins: list[Any] | None = None

    @property
    def skips_blocks(self) -> bool:
        return self._stand_ins is not None

    def forward(self, layer: int, forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        current = self._pass
        replacement = current.replacement
        if layer == current.layer:
            current.replacement = None
        if replacement is not None and self._stand_ins:
            return _with_states(self._stand_ins[layer - 1], replacement)
        output = forward(*arguments, **options)
        if replacement is not None and layer == current.layer:
            return _with_states(output, replacement)
        if current.recorded is not None:
            # A copy, since the next block may work in place. In a spread model, this block may be on another device.
            states = _states_in(output).to(self.loaded.model.device, copy=True)
            current.recorded.append(_with_states(output, states))
        return output

    @contextmanager
    def replacing(self, layer: int, states: torch.Tensor) -> Iterator[None]:
        """In this thread's next forward pass, `layer` has these states: batch x tokens x width."""
        self._pass.layer, self._pass.replacement = layer, states
        try:
            yield
        finally:
            self._pass.replacement = None

    def _outputs(self, inputs: Inputs) -> list[Any]:
        outputs = self._pass.recorded = []
        try:
            self.loaded.model(**inputs)
        finally:
            self._pass.recorded = None
        return outputs

    def batch_states(self, inputs: Inputs) -> list[torch.Tensor]:
        """Each layer's states: batch x tokens x width."""
        return list(map(_states_in, self._outputs(inputs)))

    def windows(self, lengths: Sequence[int]) -> Iterator[range]:
        """Consecutive items with these numbers of tokens, so few at a time that their `states` take little memory."""
        most_tokens = WINDOW_VALUES // (len(self.layers) * self.loaded.shape.width)
        start = tokens = 0
        for index, length in enumerate(lengths):
            if tokens and tokens + length > most_tokens:
                yield range(start, index)
                start, tokens = index, 0
            tokens += length
        if lengths:
            yield range(start, len(lengths))

    def states(self, sequences: Sequence[TokenIds]) -> tuple[torch.Tensor, list[int]]:
        """The states of the sequences, joined end to end (layers x tokens x width), and where each one starts."""
        starts = [0, *accumulate(map(len, sequences))]
        model = self.loaded.model
        joined = torch.empty((len(self.layers), starts[-1], self.loaded.shape.width), device=model.device)

        def keep(batch: list[BatchRow], inputs: Inputs) -> None:
            in_batch: list[int] = []
            in_joined: list[int] = []
            for sequence, positions in flat_positions(batch).items():
                in_batch += positions
                in_joined += range(starts[sequence], starts[sequence + 1])
            for index, states in enumerate(self.batch_states(inputs)):
                joined[index, in_joined] = states.flatten(0, 1)[in_batch].float()

        self.run_batches(dict(enumerate(sequences)), keep)
        self.loaded.require_finite(joined.sum(dim=-1).cpu().numpy())
        return joined, starts[:-1]

    def outputs_are_hidden_states(self, inputs: Inputs) -> bool:
        """Whether each block runs once, and outputs its layer. The last hidden state has passed the final norm."""
        found = self.batch_states(inputs)
        expected = self.loaded.hidden_states(inputs)[1:]
        if [states.shape for states in found] != [states.shape for states in expected]:
            return False
        return all(map(torch.allclose, found[:-1], expected[:-1]))

    def try_skipping(self, inputs: Inputs) -> None:
        """Skipping changes the result where a block passes on more than its states, such as shared keys and values."""
        outputs = self._outputs(inputs)
        expected = self.loaded.model(**inputs, return_dict=True).last_hidden_state
        # Whatever else a block returned belongs to the trial's batch.
        self._stand_ins = [out if isinstance(out, torch.Tensor) else (None,) * len(out) for out in outputs]
        try:
            for layer, output in zip(self.layers, outputs, strict=True):
                with self.replacing(layer, _states_in(output)):
                    found = self.loaded.model(**inputs, return_dict=True).last_hidden_state
                torch.testing.assert_close(found, expected)
        except Exception:  # A model that misses a skipped block's work can fail in any way.
            self._stand_ins = None


def trial_inputs(loaded: LoadedModel) -> Inputs:
    """A short input, to see how a model behaves."""
    vocabulary = loaded.model.get_input_embeddings().weight.shape[0]
    ids = torch.arange(5, 9, device=loaded.model.device)[None] % vocabulary
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


@contextmanager
def blocks_of(loaded: LoadedModel, threads: int = 1, batch_tokens: int | None = None) -> Iterator[Blocks]:
    """The model is as it was afterwards, even after an error."""
    n_layers = loaded.shape.n_layers
    inputs = trial_inputs(loaded)
    # A list of experts, or the blocks of a vision tower, may be as long as the list of blocks.
    for candidate in list(loaded.model.modules()):
        if not isinstance(candidate, torch.nn.ModuleList) or len(set(candidate)) != n_layers:
            continue
        blocks = Blocks(loaded, threads, batch_tokens)
        with ExitStack() as wrappers, torch.inference_mode():
            for layer, block in enumerate(candidate, start=1):
                wrappers.enter_context(_wrapped(block, partial(blocks.forward, layer)))
            if blocks.outputs_are_hidden_states(inputs):
                blocks.try_skipping(inputs)
                yield blocks
                return
    raise UnsupportedError(f"its {n_layers} layers are not simply the outputs of {n_layers} separate blocks")
