"""Two devices that are not the CPU, for machines without GPUs. Their tensors keep their values on the CPU.

As with CUDA, an operation on tensors of two devices raises, and so does reading one as a NumPy array. Registering the
devices changes torch for the whole process, so the tests that use them run apart from the others.
"""

from functools import cache, partial

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
aten = torch.ops.aten
CONVERSIONS = (aten.to, aten.type_as)
# CUDA takes the indices of these from the CPU too.
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
FACTORIES = ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye", "eye.m")


class StandInTensor(torch.Tensor):
    @staticmethod
    def __new__(cls, values, device):
        device = torch.device(NAME, device.index or 0)
        with torch.inference_mode(values.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(
                cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=device
            )
        tensor.on_cpu = values
        return tensor

    def tolist(self):
        return self.on_cpu.tolist()

    def __repr__(self):
        return f"{self.on_cpu} on {self.device}"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if set(types) != {cls}:
            return NotImplemented
        if func.overloadpacket in CONVERSIONS:
            return func.decompose(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        device = kwargs.get("device") or _common_device(func, tensors)
        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        args, kwargs = tree_map_only(cls, lambda tensor: tensor.on_cpu, (args, kwargs))
        if func is aten.histc.default:  # CUDA counts integers too
            args = (args[0].float(), *args[1:])
        result = func(*args, **kwargs)
        if func._schema.arguments[0].is_write:
            return tensors[0]
        return result if device.type == "cpu" else tree_map_only(torch.Tensor, partial(cls, device=device), result)


def _common_device(func, tensors):
    devices = {tensor.device for tensor in tensors if not (tensor.is_cpu and tensor.dim() == 0)}
    if func.overloadpacket in INDEXING and not tensors[0].is_cpu:
        devices.discard(torch.device("cpu"))
    if len(devices) > 1 and func is not aten.copy_.default:
        raise RuntimeError(f"Expected all tensors to be on the same device in {func}, but found {devices}.")
    return devices.pop()


def _create(operation, *args, device, **options):
    return StandInTensor(operation(*args, device="cpu", **options), device)


def _copy(source, target, non_blocking=False):
    getattr(target, "on_cpu", target).copy_(getattr(source, "on_cpu", source))
    return target


@cache
def _library():
    _setup_privateuseone_for_python_backend(NAME)
    library = torch.library.Library("aten", "IMPL")
    for name in FACTORIES:
        packet, _, overload = name.partition(".")
        library.impl(name, partial(_create, getattr(getattr(aten, packet), overload or "default")), "PrivateUse1")
    library.impl("_copy_from", _copy, "PrivateUse1")
    return library


def stand_in_gpus():
    _library()
    return [torch.device(NAME, 0), torch.device(NAME, 1)]
