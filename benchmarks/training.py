"""Training the R-CNNs against torchvision's, with loading and the optimiser's step.

Usage: training.py. It takes a GPU if there is one.
"""

import contextlib
import functools
import itertools
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torchvision
from PIL import Image
from pycocotools.coco import COCO
from timing import SIZE, seconds, show
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d

import rgbdet
from rgbdet.data.synthetic import write_synthetic
from rgbdet.models.backbone import timm_model
from rgbdet.models.backbone_specs import BACKBONES
from rgbdet.models.devices import choose_device, has_bfloat16
from rgbdet.models.head_sizes import HEADS
from rgbdet.models.rcnn.pooling import RoiAlign
from rgbdet.training import loop

ON_GPU = choose_device().type == "cuda"
BATCH, STEPS = (8, 30) if ON_GPU else (2, 9)


def peer_model(kind, classes, name="resnet50", size=SIZE[0], heads="full"):
    """With our heads' sizes and ImageNet weights, and all but the batch norms trainable."""
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name=name, weights=None, norm_layer=FrozenBatchNorm2d, trainable_layers=5
    )
    weights = timm_model(BACKBONES[name], load=True).state_dict()
    backbone.body.load_state_dict(weights, strict=False)
    sizes, settings = HEADS[heads].fpn, {}
    if heads != "full":
        channels = [block[0].in_channels for block in backbone.fpn.inner_blocks]
        backbone = detection.backbone_utils.BackboneWithFPN(
            backbone.body, backbone.body.return_layers, channels, sizes.pyramid
        )
        sides = [(side,) for side in sizes.anchors]
        settings = {
            "rpn_anchor_generator": AnchorGenerator(sides, [(0.5, 1.0, 2.0)] * len(sides)),
            "box_head": TwoMLPHead(sizes.pyramid * 7 * 7, sizes.hidden),
            "box_predictor": FastRCNNPredictor(sizes.hidden, classes + 1),
            "box_batch_size_per_image": sizes.rois,
            "box_detections_per_img": sizes.detections,
        }
        for mode, count in zip(("train", "test"), sizes.proposals, strict=True):
            settings |= {f"rpn_{when}_nms_top_n_{mode}": count for when in ("pre", "post")}
    model = kind(backbone, None if settings else classes + 1, min_size=size, **settings)
    return model.to(choose_device(), memory_format=torch.channels_last)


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

    if ON_GPU:  # As if its loader were never late. Ours does load.
        load = functools.cache(load)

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


def own_step_seconds(detector, data, folder, between=lambda: None):
    """From one update of `rgbdet.train` to the next, which reads its result from the device."""
    update, starts, times = loop._update, [0], []

    def timed(*arguments):
        length = update(*arguments)
        times.append(time.perf_counter() - starts[-1])
        between()
        if len(times) > STEPS:
            raise KeyboardInterrupt
        starts.append(time.perf_counter())
        return length

    options = {"fusion": "none", "size": SIZE[0], "batch_size": BATCH, "learning_rate": 1e-5}
    options |= {"views": 0, "compose": 0}  # The peer has no augmentation.
    with mock.patch.object(loop, "_update", timed), contextlib.suppress(KeyboardInterrupt):
        rgbdet.train(data, folder / detector, detector=detector, **options)
    return times


def step_seconds(detector, kind, data, folder):
    """The median of ours and of the peer's. On a CPU they take turns.

    There the peer has a process of its own, since training changes the allocator's settings.
    """
    if ON_GPU:
        ours = own_step_seconds(detector, data, folder)
        theirs = [peer_step_seconds(kind, data) for _ in ours]
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer:
            theirs = []

            def turn():
                theirs.append(peer.submit(peer_step_seconds, kind, data).result())

            ours = own_step_seconds(detector, data, folder, turn)
    return np.median([ours[1:], theirs[1:]], 1)


def training(folder):
    # Too few frames for any to be set aside for calibration, so every batch is full.
    data = write_synthetic(folder / "scenes", train=2 * BATCH if ON_GPU else 10, val=2, size=SIZE)
    for name, kind in (("faster-rcnn", detection.FasterRCNN), ("mask-rcnn", detection.MaskRCNN)):
        ours, peer = step_seconds(name, kind, data, folder) / BATCH
        show(f"train {name} R50-FPN, an image", ours, peer, "torchvision")
        print(f"  images a second at batch {BATCH}: {1 / ours:.1f} and {1 / peer:.1f}", flush=True)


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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        training(Path(scratch))
