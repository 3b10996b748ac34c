"""Putting a model on its devices: spread over several, and with only a part of its weights held on each.

Everything outside the blocks is on the first device, and a block on another one sends its output back. The rest of
probesweep therefore sees a model on one device.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from accelerate.utils import send_to_device

from probesweep.errors import ProbesweepError
from probesweep.models.shape import Shape
from probesweep.models.streaming import StreamedWeight

# Of a state's length. GPUs of one kind agree exactly.
SPREAD_TOLERANCE = 0.01
CANNOT_SPREAD = "The model cannot be spread over several GPUs: {}. Use `max_memory` in place of `gpus`."


def place(model: Any, body: Any, devices: Sequence[torch.device], max_memory: int | None = None) -> None:
    """`model` is on the CPU, and is or contains `body`. `max_memory` is in bytes, for each device."""
    if len(devices) == 1:
        _place_weights(model, {}, devices[0], max_memory)
        return
    device_of_block = _assign_blocks(model, body, devices)
    # Faulty links between GPUs are known to give wrong states without an error, so compare with one GPU.
    _place_weights(model, {}, devices[0], max_memory=0)
    expected = _trial_states(body)
    _place_weights(model, device_of_block, devices[0], max_memory)
    for block, device in device_of_block.items():
        if device != devices[0]:
            # The hooks do not refer to their block, so a copy of the model gets hooks that work for it. The output
            # is sent back first, before transformers' own hooks record it as a hidden state.
            block.register_forward_pre_hook(partial(_send_inputs, device), with_kwargs=True)
            block.register_forward_hook(partial(_send_output, devices[0]), prepend=True, always_call=True)
    _require_same_states(body, expected)


def _block_lists(module: torch.nn.Module, n_layers: int) -> list[torch.nn.ModuleList]:
    """The outermost lists with a module for each layer. Most models have one, and XLM has one for each sublayer."""
    if isinstance(module, torch.nn.ModuleList) and len(set(module)) == n_layers:
        return [module]
    return [found for child in module.children() for found in _block_lists(child, n_layers)]


def _weight_bytes(module: torch.nn.Module) -> int:
    return sum(weight.nbytes for weight in module.parameters())


def _assign_blocks(model: Any, body: Any, devices: Sequence[torch.device]) -> dict[Any, torch.device]:
    """Consecutive layers share a device, and all devices get about the same share of the weights."""
    n_layers = Shape.from_config(body.config.to_dict(), "the model").n_layers
    lists = _block_lists(body, n_layers)
    if not lists:
        raise ProbesweepError(CANNOT_SPREAD.format(f"its {n_layers} layers are not {n_layers} separate blocks"))
    layers = [torch.nn.ModuleList(blocks) for blocks in zip(*lists, strict=True)]
    total = _weight_bytes(model)
    placed = total - _weight_bytes(torch.nn.ModuleList(layers))
    device_of_block: dict[Any, torch.device] = {}
    for blocks in layers:
        size = _weight_bytes(blocks)
        index = int(len(devices) * (placed + size / 2) / total)
        device_of_block |= dict.fromkeys(blocks, devices[min(index, len(devices) - 1)])
        placed += size
    return device_of_block


def _place_weights(
    model: Any, device_of_block: dict[Any, torch.device], first: torch.device, max_memory: int | None
) -> None:
    device_of = dict.fromkeys(model.modules(), first)
    for block, device in device_of_block.items():
        device_of |= dict.fromkeys(block.modules(), device)

    # For each device and each of its weights, the attributes that hold it. Tied weights have several.
    owners: dict[torch.device, dict[Any, list[tuple[Any, str]]]] = defaultdict(lambda: defaultdict(list))
    for module, device in device_of.items():
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
            setattr(module, name, _streamed(buffer, device).read())
        for name, weight in module.named_parameters(recurse=False, remove_duplicate=False):
            owners[device][weight].append((module, name))

    for device, weights in owners.items():
        held = _weights_to_hold(list(weights), max_memory)
        for weight, attributes in weights.items():
            streamed = _streamed(weight, device)
            parameter = torch.nn.Parameter(streamed.read() if weight in held else streamed, weight.requires_grad)
            for module, name in attributes:
                setattr(module, name, parameter)


def _streamed(weight: torch.Tensor, device: torch.device) -> StreamedWeight:
    source = weight.source if isinstance(weight, StreamedWeight) else weight.detach()
    return StreamedWeight(source, weight.dtype, device)


def _weights_to_hold(weights: list[torch.Tensor], max_memory: int | None) -> set[torch.Tensor]:
    """The smallest first, since a read has a fixed cost too. Room is left for the largest while it is in use."""
    sizes = [weight.nbytes for weight in weights]
    if max_memory is None or sum(sizes) <= max_memory:
        return set(weights)
    room = max_memory - max(sizes)
    held = set()
    for weight in sorted(weights, key=lambda weight: weight.nbytes):
        room -= weight.nbytes
        # Biases and norms are tiny, and some kernels take them only as ordinary tensors.
        if room >= 0 or weight.dim() < 2:
            held.add(weight)
    return held


def _make_current(device: torch.device) -> None:
    """Kernels from outside torch, such as Triton's, run on the current GPU wherever their tensors are."""
    if device.type == "cuda":
        torch.cuda.set_device(device)


def _send_inputs(device: torch.device, block: Any, arguments: Any, options: Any) -> Any:
    _make_current(device)
    return send_to_device((arguments, options), device)


def _send_output(first: torch.device, block: Any, arguments: Any, output: Any) -> Any:
    _make_current(first)
    return send_to_device(output, first)


@torch.inference_mode()
def _trial_states(body: Any) -> list[torch.Tensor]:
    ids = torch.arange(5, 9, device=body.device)[None] % len(body.get_input_embeddings().weight)
    output = body(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True, return_dict=True)
    return [state.float().cpu() for state in output.hidden_states or ()]


def _require_same_states(body: Any, expected: list[torch.Tensor]) -> None:
    try:
        found = _trial_states(body)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Blocks that share a module, or pass on more than their outputs, can fail in any way.
        raise ProbesweepError(CANNOT_SPREAD.format(f"it then fails with {error!r:.200}")) from error
    for layer, (state, on_one_device) in enumerate(zip(found, expected, strict=True)):
        is_same = (state - on_one_device).norm() <= SPREAD_TOLERANCE * on_one_device.norm()
        # Damaged weights get a message of their own later.
        if not is_same and on_one_device.isfinite().all():
            reason = f"its layer {layer} then differs from one GPU's, so a link between them may be faulty"
            raise ProbesweepError(CANNOT_SPREAD.format(reason))
