"""A second device on a machine that has only a CPU.

PyTorch's meta and fake tensors hold no values, so NMS, `nonzero` and matching cannot run on them.
Here tensors stay on the CPU and carry a mark, and an operation that mixes marked and unmarked
tensors fails wherever CUDA would.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("meta"), torch.device("cpu")
ACROSS_DEVICES = {"copy_", "expand_as", "view_as", "reshape_as", "__set__"}


def on_gpu(value):
    return isinstance(value, torch.Tensor) and value.__dict__.get("on_gpu", False)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _mark(tree):
    for tensor in _tensors(tree):
        tensor.__dict__["on_gpu"] = True
    return tree


def move(module):
    """`module.to(GPU)`: only parameters and buffers move."""
    _mark([*module.parameters(), *module.buffers()])
    return module


class FakeGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if function == torch.Tensor.device.__get__:
            return GPU if on_gpu(args[0]) else CPU
        if name in ("device", "_parse_to", "_has_compatible_shallow_copy_type"):
            return function(*args, **kwargs)
        if name == "__set__" and on_gpu(args[1]):  # `Module.to` sets each parameter's data.
            _mark(args[0])
        if name in ("numpy", "__array__") and on_gpu(args[0]):
            raise RuntimeError("a tensor on the GPU was read as a NumPy array")
        leaves = tree_leaves((args, kwargs))
        named = [leaf for leaf in leaves if isinstance(leaf, torch.device)]
        named += [CPU] * (name == "cpu" or any(v == "cpu" for v in leaves if isinstance(v, str)))
        if name in ("to", "type_as") and isinstance(args[-1], torch.Tensor) and len(args) == 2:
            named = [GPU if on_gpu(args[1]) else CPU]
        tensors = _tensors(leaves)
        if named:
            args, kwargs = tree_map(lambda v: CPU if v is named[0] else v, (args, kwargs))
            result = function(*args, **kwargs)
            if tensors and result is tensors[0] and on_gpu(result) != (named[0] == GPU):
                result = result.clone()
            return _mark(result) if named[0] == GPU else result
        if not any(map(on_gpu, tensors)):
            return function(*args, **kwargs)
        if name in ACROSS_DEVICES or name.startswith("new_"):
            tensors = tensors[:1]
        elif name in ("__getitem__", "__setitem__") and on_gpu(args[0]):  # Any index will do.
            tensors = _tensors((args[0], args[2:]))
        if left := [tuple(t.shape) for t in tensors if t.ndim and not on_gpu(t)]:
            if len(tensors) > 1:
                raise RuntimeError(f"{name} mixes devices: tensors of shape {left} are on the CPU")
            return function(*args, **kwargs)
        return _mark(function(*args, **kwargs))
