"""The default detector in clutter."""

import torch

from rgbdet.models.closeup.dense_head import DenseOutput
from rgbdet.models.closeup.matcher import mask_coverage, match_cells
from rgbdet.models.closeup.postprocess import detections
from rgbdet.models.closeup.proposals import select_proposals
from rgbdet.models.closeup.targets import PaddedTargets
from rgbdet.structures.batch import Target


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
    assert len(select_proposals(logits, boxes, 32, 500, 0.7)) == 32
    logits[:150] = 1
    assert sorted(select_proposals(logits, boxes, 32, 500, 0.7).tolist()) == list(range(150))


def test_crossed_objects_both_stay_while_a_duplicate_fades():
    stripe = (torch.arange(32)[:, None] - torch.arange(32)).abs() < 4
    masks = torch.stack([stripe, stripe.flip(1), stripe]).float()
    boxes, scores = torch.tensor([[10.0, 10, 90, 90]] * 3), torch.tensor([[0.9], [0.8], [0.7]])
    given = scores, boxes, masks, boxes, torch.tensor([100.0, 100])
    first, second, duplicate = detections(*given, "matrix").scores.tolist()
    assert (first > 0.89, second > 0.7, duplicate < 0.05) == (True, True, True)
    assert len(detections(*given, "hard").scores) == 1
