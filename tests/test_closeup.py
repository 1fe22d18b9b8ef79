"""The default detector in clutter."""

from dataclasses import replace

import pytest
import torch
from torchvision.ops import nms

import rgbdet
from rgbdet.models.backbone_specs import BACKBONES
from rgbdet.models.boxes import iou
from rgbdet.models.closeup import roi_crops
from rgbdet.models.closeup.dense_head import DenseOutput
from rgbdet.models.closeup.matcher import mask_coverage, match_cells
from rgbdet.models.closeup.postprocess import detections
from rgbdet.models.closeup.proposals import NMS_ROUNDS, select_proposals, survivors
from rgbdet.models.closeup.targets import PaddedTargets
from rgbdet.structures.batch import GRID, Target


def test_an_object_behind_another_is_assigned_cells_that_show_it():
    masks = torch.zeros(2, 128, 128, dtype=torch.uint8)
    masks[0], masks[1, 32:96, 32:96] = 1, 1
    masks[0] -= masks[1]
    boxes, no = torch.tensor([[0.0, 0, 128, 128], [32, 32, 96, 96]]), torch.zeros(2, dtype=bool)
    targets = [Target(boxes, torch.zeros(2, dtype=torch.long), no, masks, ~no)]
    centres = torch.cartesian_prod(*[torch.arange(8.0) * 16 + 8] * 2).flip(1)
    guesses = torch.cat([centres - 30, centres + 30], 1)[None]
    dense = DenseOutput(torch.zeros(1, 1, 8, 8), torch.zeros(1, 64, 1), guesses, centres)
    coverage = mask_coverage(targets, 2, dense.features)
    match = match_cells(dense, PaddedTargets.of(targets, 1), coverage)
    x, y = centres[match.positive[0]].long().unbind(1)
    objects = match.objects[match.positive]
    assert set(objects.tolist()) == {0, 1}
    assert masks[objects, y, x].all()


def test_confident_proposals_are_not_capped_by_the_training_frames_crowds():
    corners = torch.cartesian_prod(*[torch.arange(20.0) * 16] * 2)
    boxes, logits = torch.cat([corners, corners + 16], 1), torch.full((400, 1), -4.0)
    assert len(select_proposals(logits, boxes, 32, 500, 0.7, 0)) == 32
    logits[:150] = 1
    assert sorted(select_proposals(logits, boxes, 32, 500, 0.7, 0).tolist()) == list(range(150))


def test_crossed_objects_both_stay_while_a_duplicate_fades():
    stripe = (torch.arange(32)[:, None] - torch.arange(32)).abs() < 4
    masks = torch.stack([stripe, stripe.flip(1), stripe]).float()
    boxes, scores = torch.tensor([[10.0, 10, 90, 90]] * 3), torch.tensor([[0.9], [0.8], [0.7]])
    given = scores, boxes, masks, boxes, torch.tensor([100.0, 100])
    first, second, duplicate = detections(*given, "matrix", 0).scores.tolist()
    assert (first > 0.89, second > 0.7, duplicate < 0.05) == (True, True, True)
    assert len(detections(*given, "hard", 0).scores) == 1
    assert detections(*given, "hard", None).scores.tolist() == pytest.approx([0.9, 0, 0])


def test_nms_in_fixed_shapes_is_greedy_nms():
    random = torch.Generator().manual_seed(0)
    corners = 60 * torch.rand(200, 2, generator=random)
    boxes = torch.cat([corners, corners + 30 + 10 * torch.rand(200, 2, generator=random)], 1)
    alive = survivors(iou(boxes[:, None], boxes[None]) > 0.7, NMS_ROUNDS)
    assert alive.nonzero()[:, 0].tolist() == nms(boxes, -torch.arange(200.0), 0.7).tolist()


def test_feature_crops_are_bilinear_samples():
    maps = torch.rand(2, 5, 6, 8, generator=torch.Generator().manual_seed(0))
    regions = torch.tensor([[[-20.0, 10, 50, 70], [90, 3, 140, 110]]]).repeat(2, 1, 1)
    expected = roi_crops.sample(maps, roi_crops.points(regions / GRID, 4))
    assert torch.allclose(roi_crops.feature_crops(maps, regions, 4), expected, atol=1e-5)


def test_the_fast_preset_trains_and_its_pruning_changes_no_detection(scenes, monkeypatch):
    spec = BACKBONES["dinov2-mobilenet"]
    narrow = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    monkeypatch.setitem(
        BACKBONES, "dinov2-mobilenet", replace(spec, settings=spec.settings | narrow)
    )
    small = {"size": 112, "steps": 10, "batch_size": 2, "subset": 4, "score_subset": 1, "views": 0}
    trained = rgbdet.train(scenes, preset="fast", pretrained=False, device="cpu", **small)
    model, image = rgbdet.load(trained.folder), scenes / "images/0020.jpg"
    assert (model.run.recipe.prune, model.run.encoder.short_side) == (True, 160)
    everything = model.predict(image, threshold=0)
    threshold = everything.scores[2] * 0.999
    expected = everything[everything.scores >= threshold].boxes
    assert model.predict(image, threshold=threshold).boxes == pytest.approx(expected, abs=0.01)
