"""Training the R-CNNs against torchvision's, with loading and the optimiser's step."""

import contextlib
import functools
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import torch
import torchvision
from PIL import Image
from pycocotools.coco import COCO
from timing import SIZE, seconds, show
from torchvision.models import detection
from torchvision.ops import FrozenBatchNorm2d

import rgbdet
from rgbdet.data.synthetic import write_synthetic
from rgbdet.models.devices import choose_device, has_bfloat16
from rgbdet.models.rcnn.pooling import RoiAlign
from rgbdet.training import loop

BATCH, STEPS = 2, 9


def peer_model(kind, classes):
    """With the ImageNet weights that ours starts from, and all but the batch norms trainable."""
    import timm

    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=FrozenBatchNorm2d, trainable_layers=5
    )
    weights = timm.create_model("resnet50.a1_in1k", pretrained=True).state_dict()
    backbone.body.load_state_dict(weights, strict=False)
    return kind(backbone, classes + 1, min_size=SIZE[0]).to(
        choose_device(), memory_format=torch.channels_last
    )


@functools.cache
def peer_stepper(kind, data):
    model, device = peer_model(kind, 3).train(), choose_device()
    with contextlib.redirect_stdout(None):
        coco = COCO(data / "train.json")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    images = itertools.cycle(coco.imgs)

    def load(id):
        objects = coco.imgToAnns[id]
        boxes = torch.tensor([own["bbox"] for own in objects]).view(-1, 4)
        target = {
            "boxes": torchvision.ops.box_convert(boxes, "xywh", "xyxy"),
            "labels": torch.tensor([own["category_id"] for own in objects], dtype=torch.long),
        }
        if kind is detection.MaskRCNN:
            target["masks"] = torch.tensor(
                np.array([*map(coco.annToMask, objects)], np.uint8)
            ).view(-1, *SIZE)
        image = torch.tensor(np.array(Image.open(data / "images" / coco.imgs[id]["file_name"])))
        return image.to(device).permute(2, 0, 1) / 255, {k: v.to(device) for k, v in target.items()}

    def step():
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
            loss = sum(
                model(*zip(*map(load, itertools.islice(images, BATCH)), strict=True)).values()
            )
        loss.backward()
        optimizer.step()
        loss.item()

    return step


def peer_step_seconds(kind, data):
    step, start = peer_stepper(kind, data), time.perf_counter()
    step()
    return time.perf_counter() - start


def step_seconds(detector, kind, data, folder):
    """Ours, from one update of `rgbdet.train` to the next, and the peer's. They take turns.

    The peer has a process of its own, since training changes the allocator's settings.
    """
    update, starts, times = loop._update, [], []

    def timed(*arguments):
        length = update(*arguments)
        own = time.perf_counter() - (starts or [0])[-1]
        times.append((own, peer.submit(peer_step_seconds, kind, data).result()))
        if len(times) > STEPS:
            raise KeyboardInterrupt
        starts.append(time.perf_counter())
        return length

    options = {"fusion": "none", "size": SIZE[0], "batch_size": BATCH, "learning_rate": 1e-5}
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer,
        mock.patch.object(loop, "_update", timed),
        contextlib.suppress(KeyboardInterrupt),
    ):
        rgbdet.train(data, folder / detector, detector=detector, **options)
    return np.median(times[1:], 0)


def training(folder):
    data = write_synthetic(folder / "scenes", train=10, val=2, size=SIZE)
    for name, kind in (("faster-rcnn", detection.FasterRCNN), ("mask-rcnn", detection.MaskRCNN)):
        ours, peer = step_seconds(name, kind, data, folder) / BATCH
        show(f"train {name} R50-FPN, an image", ours, peer, "torchvision")


def roi_align(folder):
    strides = 4, 8, 16, 32
    maps = [torch.randn(2, SIZE[0] // s, SIZE[1] // s, 256).permute(0, 3, 1, 2) for s in strides]
    corner = torch.rand(2, 512, 2) * 300
    boxes = list(torch.cat([corner, corner + 16 + torch.rand(2, 512, 2) * 170], 2))
    peer = torchvision.ops.MultiScaleRoIAlign(list("0123"), 7, 2)

    def both_ways(pool):
        leaves = [level.detach().requires_grad_() for level in maps]
        pool(leaves).square().sum().backward()

    times = seconds(
        3,
        lambda: both_ways(lambda m: RoiAlign(strides, 7)(m, boxes)),
        lambda: both_ways(lambda m: peer(dict(zip("0123", m, strict=True)), boxes, [SIZE] * 2)),
    )
    show("RoI Align, forward and backward, 1,024 boxes", *times, "torchvision")
