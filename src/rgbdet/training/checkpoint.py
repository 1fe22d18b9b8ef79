"""Weights on disk: the finished model, and the state from which an interrupted run goes on."""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from rgbdet.base.errors import RgbdetError
from rgbdet.models.closeup.migration import renamed
from rgbdet.progress import note
from rgbdet.storage.files import atomic_write, replacing

CHECKPOINT_FILE = "checkpoint.safetensors"


def save_tensors(
    path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    # A checkpoint is working state with a checksum of its own, so no manifest lists it.
    writing = atomic_write if path.name == CHECKPOINT_FILE else replacing
    with writing(path) as scratch:
        try:  # Cloned, since safetensors refuses weights that two layers share.
            save_file(
                {
                    name: t.detach().cpu().clone(memory_format=torch.contiguous_format)
                    for name, t in tensors.items()
                },
                scratch,
                metadata,
            )
        except SafetensorError as error:
            cure = "Free some disk space, and repeat the command to resume."
            raise RgbdetError(path, f"it could not be written ({error})", cure) from error
        scratch.chmod(0o644)


def save_checkpoint(
    path: Path, network: nn.Module, optimizers: list[Optimizer], progress: Any
) -> None:
    """Frozen weights are left out, since building the network gives them again."""
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    tensors = {f"model/{n}": t for n, t in network.state_dict().items() if n not in frozen}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{key}": value for key, value in state.items()}
    text = json.dumps(progress)
    save_tensors(path, tensors, {"progress": text, "checksum": _checksum(tensors, text)})


def _checksum(tensors: dict[str, Tensor], text: str) -> str:
    total = zlib.crc32(text.encode())
    for name in sorted(tensors):
        values = tensors[name].detach().cpu().contiguous().numpy()
        total = zlib.crc32(values.tobytes(), zlib.crc32(name.encode(), total))
    return str(total)


def load_checkpoint(path: Path, network: nn.Module, optimizers: list[Optimizer]) -> Any:
    """Restore the state, and give the saved `progress`; None if there is nothing to resume."""
    if not path.is_file():
        return None
    try:
        with safe_open(path, "pt") as file:
            stated = file.metadata() or {}
            # Cloned, since a view keeps the file mapped, and Windows cannot replace such a file.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        whole = stated.get("checksum") == _checksum(tensors, stated.get("progress", ""))
    except SafetensorError:
        whole = False
    if not whole:
        note(f"warning: {path} is damaged, so this run starts again")
        return None
    weights = {name[6:]: t for name, t in tensors.items() if name.startswith("model/")}
    network.load_state_dict(current := renamed(weights), strict=False)
    # Renamed weights have another order, which their shapes alone may not show.
    for number, optimizer in enumerate(optimizers if current is weights else ()):
        own = {n.partition("/")[2]: t for n, t in tensors.items() if n.startswith(f"{number}/")}
        _restore(optimizer, own)
    return json.loads(stated["progress"])


def _restore(optimizer: Optimizer, tensors: dict[str, Tensor]) -> None:
    """State is stored by the weights' order. Where a release changed that, it builds up anew."""
    owners = [weight for group in optimizer.param_groups for weight in group["params"]]
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        place, key = name.split("/")
        if (index := int(place)) >= len(owners) or tensor.shape not in ((), owners[index].shape):
            return
        # Fused optimisers need their state laid out in memory as its weight is.
        state[index][key] = owners[index].detach().clone().copy_(tensor) if tensor.ndim else tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})
