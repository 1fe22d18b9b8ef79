"""The contract that every detector and fusion keeps, and parts checked against their sources."""

import re
from dataclasses import replace

import pytest
import torch
import torchvision
from safetensors.torch import load_file
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

import rgbdet
from rgbdet import RgbdetError
from rgbdet.config.presets import choose_recipe
from rgbdet.data.dataset import open_dataset
from rgbdet.data.loading.preprocess import Preprocessor
from rgbdet.depth.fitted_encoder import Encoder
from rgbdet.models.backbone import Dinov2
from rgbdet.models.backbone_lookup import find_backbone
from rgbdet.models.build import build_detector, validate
from rgbdet.models.detectors import DETECTORS
from rgbdet.models.fusions import FUSIONS
from rgbdet.models.head_sizes import SoloSizes
from rgbdet.models.rcnn import nms
from rgbdet.models.rcnn.pooling import RoiAlign
from rgbdet.models.rcnn.proposals import Rpn
from rgbdet.models.rcnn.sampling import RcnnTargets
from rgbdet.models.solo.assignment import positives
from rgbdet.models.solo.matrix_nms import matrix_nms
from rgbdet.structures.batch import Batch, Target
from rgbdet.training.checkpoint import save_tensors
from rgbdet.training.optimizers import make_optimizers

PAIRS = [
    (d, f) for d, kind in DETECTORS.items() for f, fusion in FUSIONS.items() if kind.takes(fusion)
]
SMALL = {"backbone": "test_resnet", "pretrained": False, "heads": "tiny", "size": 96}


def build(**options):
    recipe = choose_recipe(SMALL | options, has_gpu=False)
    masks = DETECTORS[recipe.detector].masks != "never"
    return build_detector(recipe, validate(recipe), 3, masks, load=False), recipe


def batch_of(samples, recipe):
    encoder = Encoder(recipe.encoding, "metres", (0.5, 2), (128,), (64,))
    preprocessor = Preprocessor(96, 1000, encoder if FUSIONS[recipe.fusion].uses_depth else None)
    return preprocessor.batch([preprocessor.view(sample, labelled=True) for sample in samples])


@pytest.fixture(scope="module")
def sample(scenes):
    """With a crowd among its objects."""
    sample = next(frame for frame in open_dataset(scenes).frames if len(frame.truth) > 2).load()
    crowd = sample.truth.scores.cumsum() == 1
    return replace(sample, truth=replace(sample.truth, crowd=crowd))


@torch.no_grad()
def predictions(detector, batch):
    (found,) = detector.eval().predict(batch)
    return torch.cat([found.boxes.flatten(), found.scores])


@pytest.mark.parametrize(("name", "fusion"), PAIRS)
def test_contract(name, fusion, sample, tmp_path, monkeypatch):
    monkeypatch.setattr("rgbdet.models.solo.detector.LEAST_SCORE", 0)
    monkeypatch.setattr("rgbdet.models.solo.detector.KEPT_SCORE", 0)
    monkeypatch.setattr("rgbdet.models.solo.detector.CANDIDATES_PER_DETECTION", 1)
    torch.manual_seed(0)
    detector, recipe = build(detector=name, fusion=fusion)
    batch, empty = (
        batch_of([s], recipe) for s in (sample, replace(sample, truth=sample.truth[:0]))
    )

    # The first step moves merges off their zero start, so that the second reaches behind them.
    optimizer = torch.optim.Adam(detector.parameters(), 1e-6)
    for labelled in (empty, batch):
        optimizer.zero_grad()
        loss = sum(term.value for term in detector.train().loss(labelled).values())
        assert loss.isfinite()
        loss.backward()
        optimizer.step()
    idle = [
        n
        for n, w in detector.named_parameters()
        if w.requires_grad and (w.grad is None or not w.grad.any())
    ]
    assert idle == []

    found = predictions(detector, batch)
    assert len(found)
    if batch.depth is not None:
        other = predictions(detector, replace(batch, depth=batch.depth.flip(3) * 2))
        assert torch.equal(found, other) == (fusion == "auxiliary")

    save_tensors(tmp_path / "weights", detector.state_dict())
    restored, _ = build(detector=name, fusion=fusion, seed=1)
    restored.load_state_dict(load_file(tmp_path / "weights"))
    assert torch.equal(predictions(restored, batch), found)


@pytest.mark.parametrize("rate", [0, 0.1])
def test_the_depth_filters_of_stack_train_at_the_full_rate(rate):
    detector, recipe = build(detector="solov2", fusion="stack", encoding="gray", backbone_rate=rate)
    (optimizer,) = make_optimizers(detector, recipe)
    shares = {
        w.shape[1:]: group["share"] for group in optimizer.param_groups for w in group["params"]
    }
    assert [share for shape, share in shares.items() if shape[:1] == (4,)] == [1]


@pytest.mark.parametrize("name", ["faster-rcnn", "faster-rcnn-c4", "solov2"])
def test_crowded_training_frames_raise_the_limit_on_detections(name, sample, monkeypatch):
    monkeypatch.setattr("rgbdet.models.solo.detector.LEAST_SCORE", 0)
    monkeypatch.setattr("rgbdet.models.solo.detector.KEPT_SCORE", 0)
    counts = []
    for candidates in (32, 120):
        detector, recipe = build(detector=name, fusion="none", size=192, candidates=candidates)
        if name != "solov2":
            detector.heads.nms_thresh = detector.rpn.nms_thresh = 1.0
        with torch.no_grad():
            counts.append(len(detector.eval().predict(batch_of([sample], recipe))[0].scores))
    assert counts == [20 if name == "faster-rcnn" else 100, 120]


@pytest.mark.parametrize(
    ("name", "fusion"),
    [
        ("closeup", "gate"),
        ("closeup", "product"),
        ("closeup", "auxiliary"),
        ("closeup", "add"),
        ("faster-rcnn", "add"),
        ("faster-rcnn-c4", "add"),
        ("mask-rcnn", "stack"),
    ],
)
def test_these_fusions_start_as_their_rgb_twin(name, fusion, sample):
    twins = [build(detector=name, fusion=f) for f in ("none", fusion)]
    plain, fused = (predictions(detector, batch_of([sample], recipe)) for detector, recipe in twins)
    torch.testing.assert_close(fused, plain, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("encoding", "channels"), [("gray", 4), ("jet", 6)])
def test_a_widened_conv_keeps_its_colour_filters_and_trains_the_rest(scenes, encoding, channels):
    options = SMALL | {"detector": "faster-rcnn-c4", "fusion": "stack", "encoding": encoding}
    plain, wide = (
        build(**options | {"fusion": f})[0].trunk.body.stem[0][0].weight for f in ("none", "stack")
    )
    assert wide.shape[1] == channels
    assert torch.equal(wide[:, :3], plain)
    model = rgbdet.train(scenes, **options, steps=2, batch_size=2, score_subset=2)
    assert model.detector.trunk.body.stem[0][0].weight[:, 3:].abs().amax((0, 2, 3)).min() > 0


def test_a_widened_conv_trains_in_a_frozen_stem():
    detector, _ = build(
        detector="faster-rcnn-c4", fusion="stack", backbone="resnet18", pretrained=True
    )
    trains = [name for name, w in detector.trunk.body.stem.named_parameters() if w.requires_grad]
    assert trains == ["0.weight"]


@pytest.mark.parametrize(
    ("backbone", "millions"), [("vgg16", (137, 152, 273, 181)), ("resnet101", (47, 76, 94, 133))]
)
def test_trainable_parameters_of_study_a(scenes, backbone, millions):
    for fusion, expected in zip(("none", "early", "late", "split-hha"), millions, strict=True):
        plan = rgbdet.plan_training(
            scenes, detector="faster-rcnn-c4", backbone=backbone, fusion=fusion
        )
        assert plan["trainable"] / 1e6 == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"detector": "solov2", "fusion": "late"},
            "solov2 takes: add, none.*late works with: faster-rcnn-c4",
        ),
        ({"fusion": "early"}, "closeup takes: add, none, gate"),
        ({"detector": "faster-rcnn", "fusion": "split-hha", "encoding": "gray"}, "--encoding hha"),
        ({"detector": "faster-rcnn-c4", "backbone": "dinov2-small"}, "resnet101, vgg16"),
        ({"detector": "mask-rcnn", "backbone": "dinov2-small"}, "cannot stand on"),
        ({"backbone": "resnet5O"}, "Did you mean resnet50"),
    ],
)
def test_impossible_pairs_are_refused_with_the_possible_ones(options, message):
    with pytest.raises(RgbdetError, match=message):
        validate(choose_recipe(options, has_gpu=False))


def our_name(theirs):
    renames = {"backbone.body": "trunk.body.body", "backbone.fpn": "pyramid.fpn"}
    renames["roi_heads"] = "heads"
    return re.sub("|".join(renames), lambda match: renames[match[0]], theirs)


@pytest.fixture
def same_samples(monkeypatch):
    """Ours and torchvision's both take the first boxes of each kind."""
    monkeypatch.setattr(torch, "randperm", torch.arange)
    monkeypatch.setattr(Batch, "random", lambda _, count: torch.linspace(1, 0.1, count)[None])


def twins(name):
    """Our R-CNN and torchvision's with the same weights, and an image for them."""
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=FrozenBatchNorm2d, trainable_layers=5
    )
    for norm in backbone.modules():
        if isinstance(norm, FrozenBatchNorm2d):
            norm.weight.uniform_(0.5, 1), norm.running_mean.normal_(std=0.1)
    kind = (
        torchvision.models.detection.MaskRCNN
        if name == "mask-rcnn"
        else torchvision.models.detection.FasterRCNN
    )
    peer = kind(backbone, 4, min_size=96, max_size=144, box_detections_per_img=20).eval()
    ours, _ = build(
        detector=name, fusion="none", backbone="resnet18", pretrained=True, heads="full"
    )
    ours.heads.detections_per_img = 20
    weights = {our_name(key): tensor for key, tensor in peer.state_dict().items()}
    assert ours.load_state_dict(weights, strict=False).unexpected_keys == []
    return ours, peer, torch.randint(256, (1, 3, 96, 144), dtype=torch.uint8)


@pytest.mark.parametrize("name", ["faster-rcnn", "mask-rcnn"])
def test_a_step_has_torchvisions_losses_and_gradients(name, monkeypatch, same_samples):
    ours, peer, image = twins(name)
    monkeypatch.setattr("rgbdet.models.winograd.MIN_PIXELS", 200)
    boxes, labels = torch.tensor([[5.0, 8, 50, 60], [70, 30, 140, 90]]), torch.tensor([0, 2])
    masks, yes = torch.zeros(2, 96, 144, dtype=torch.uint8), torch.ones(2, dtype=torch.bool)
    masks[0, 8:40, 5:50] = masks[1, 30:90, 90:140] = 1
    batch = Batch(image, None, [(96, 144)], [Target(boxes, labels, ~yes, masks, yes)])
    own = sum(term.value for term in ours.train().loss(batch).values())
    target = {"boxes": boxes, "labels": labels + 1, "masks": masks}
    theirs = sum(peer.train()(image / 255, [target]).values())
    (own + theirs).backward()
    torch.testing.assert_close(own, theirs, atol=0, rtol=1e-3)
    for key, weight in peer.named_parameters():
        gap = ours.get_parameter(our_name(key)).grad - weight.grad
        assert gap.norm() <= 0.02 * weight.grad.norm(), key


@pytest.mark.parametrize("name", ["faster-rcnn", "mask-rcnn"])
def test_the_same_weights_give_torchvisions_detections(name):
    ours, peer, image = twins(name)
    with torch.no_grad():
        (expected,) = peer(image / 255)
        (found,) = ours.eval().predict(Batch(image, None, [(96, 144)], []))
    assert len(found.boxes) == 20
    torch.testing.assert_close(found.boxes, expected["boxes"], atol=0.02, rtol=0)
    torch.testing.assert_close(found.scores, expected["scores"], atol=1e-3, rtol=0)
    assert torch.equal(found.labels + 1, expected["labels"])
    if name == "mask-rcnn":
        paste = torchvision.models.detection.roi_heads.paste_masks_in_image
        masks = paste(found.masks[:, None], expected["boxes"], (96, 144))
        torch.testing.assert_close(masks, expected["masks"], atol=0.01, rtol=0)


def test_roi_align_equals_torchvisions_with_its_gradients():
    torch.manual_seed(0)
    maps = [torch.randn(2, 5, 640 // s, 768 // s, requires_grad=True) for s in (4, 8, 16, 32)]
    starts, sizes = torch.rand(2, 60, 2) * 700 - 40, (torch.rand(2, 60, 2) * 7).exp()
    boxes = list(torch.cat([starts, starts + sizes], 2))
    expected = MultiScaleRoIAlign(list("0123"), 7, 2)(
        dict(zip("0123", maps, strict=True)), boxes, [(640, 768)] * 2
    )
    pooled = RoiAlign((4, 8, 16, 32), 7)(maps, boxes)
    torch.testing.assert_close(pooled, expected, atol=2e-4, rtol=0)
    ours, theirs = (torch.autograd.grad(out.square().sum(), maps) for out in (pooled, expected))
    torch.testing.assert_close(ours, theirs, atol=0.02, rtol=1e-3)


def test_the_sparse_proposal_loss_equals_torchvisions_with_its_gradients(same_samples):
    torch.manual_seed(0)
    rpn = Rpn(8, 8, [(16,), (32,)], (50, 50), (20, 20)).train()
    maps = [torch.randn(1, 8, 96 // s, 128 // s, requires_grad=True) for s in (4, 8)]
    images = ImageList(torch.zeros(1, 3, 96, 128), [(96, 128)])
    boxes = torch.tensor([[0.0, 3, 30, 40], [70, 60, 128, 96]])
    no = torch.zeros(2, dtype=torch.bool)
    batch = Batch(images.tensors, None, images.image_sizes, [Target(boxes, no.long(), no, no, no)])
    ours = [
        term.value for term in rpn.propose(images, maps, RcnnTargets.of(batch, False))[1].values()
    ]
    theirs = [*rpn(images, dict(enumerate(maps)), [{"boxes": boxes}])[1].values()]
    torch.testing.assert_close(ours, theirs)
    leaves = [*maps, *rpn.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(sum(own), leaves) for own in (ours, theirs)))


def test_nms_by_matrix_keeps_what_torchvisions_keeps():
    torch.manual_seed(0)
    corner, valid = 30 * torch.rand(3, 200, 2), torch.rand(3, 200) > 0.1
    # A chain, in which each box's fate depends on that of the one before it.
    corner[0], valid[0] = torch.arange(200)[:, None] * torch.tensor([6, 0]), True
    boxes = torch.cat([corner, corner + 40 + torch.rand(3, 200, 2)], 2)
    kept = nms._by_matrix(boxes, valid, 0.7)
    assert torch.equal(kept, nms._greedy(boxes, valid, 0.7))
    assert kept[0].tolist() == [True, False] * 100


def test_dinov2_equals_transformers(tiny_dinov2):
    from transformers import Dinov2Model

    image = torch.randn(1, 3, 56, 56)
    with torch.no_grad():
        expected = Dinov2Model.from_pretrained(tiny_dinov2).eval()(image).last_hidden_state
        tokens = Dinov2(find_backbone(str(tiny_dinov2)), load=True).body.forward_features(image)
    torch.testing.assert_close(tokens, expected, atol=1e-4, rtol=0)


def test_matrix_nms_follows_its_formula():
    masks = torch.zeros(4, 1, 10, dtype=torch.bool)
    masks[0, :, :6] = masks[1, :, 2:8] = masks[2, :, 4:] = masks[3, :, :6] = True
    decayed = matrix_nms(masks, torch.tensor([0, 0, 0, 1]), torch.ones(4))
    # The second overlaps the first by 1/2. The third overlaps the second as much as that was
    # overlapped itself, so only its 1/5 with the first counts.
    torch.testing.assert_close(decayed, torch.tensor([0, -2 * 0.5**2, -2 * 0.2**2, 0]).exp())


def test_solo_assigns_cells_by_scale_and_centre_of_mass():
    masks = torch.zeros(1, 400, 400, dtype=torch.uint8)
    masks[0, 190:220, 105:125] = 1
    flags = torch.tensor([True])
    target = Target(torch.tensor([[105.0, 190, 125, 220]]), torch.tensor([0]), ~flags, masks, flags)
    assert positives(target, SoloSizes.grids, (400, 400), 800)[1].tolist() == [20 * 40 + 11]
    # In a smaller picture the same 24 px are a larger object, which a coarser grid takes.
    assert positives(target, SoloSizes.grids, (400, 400), 160)[1].min() >= 40**2
