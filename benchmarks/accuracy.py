"""AP under a sensor's faults, calibration and positions, for the tables of docs/results.md.

Usage: accuracy.py DATA RUN... The runs are `closeup` models with depth and masks, one a seed.
Faults are means over them, and the other figures are the first one's.
"""

import sys
from dataclasses import replace

import numpy as np
import torch

import rgbdet
from rgbdet.data.dataset import open_dataset
from rgbdet.evaluation.calibration import MATCH_IOU, ranked_hits
from rgbdet.evaluation.results import RESULTS_FILE, from_results, read_results
from rgbdet.evaluation.voc import match_image
from rgbdet.inference.positions import locate
from rgbdet.inference.postprocess import postprocess
from rgbdet.structures import box_scale
from rgbdet.structures.batch import RawDetections
from rgbdet.study.running.robustness import ap_under_faults


def calibration(model, frames, found):
    scores, hit, objects = ranked_hits(found, [frame.truth for frame in frames])
    kept = scores >= 0.1
    gaps = np.bincount((10 * scores[kept]).astype(int), (scores - hit)[kept])
    print(f"mean gap between score and precision: {np.abs(gaps).sum() / kept.sum():.3f}")
    f1 = 2 * hit.cumsum() / (np.arange(1, len(hit) + 1) + objects)
    stored = f1[(scores >= model.threshold).sum() - 1]
    print(f"F1 at the stored threshold: {stored:.3f}; at the best: {f1.max():.3f}")


@torch.inference_mode()
def with_own_masks(model, sample, truth):
    """The true boxes, each with the mask that the RoI head finds in it."""
    batch = model.preprocessor.batch([model.preprocessor.view(sample)]).to(model.device)
    boxes = torch.tensor(truth.boxes * box_scale(sample.size, batch.sizes[0])).float()
    rois = boxes[None].to(model.device)
    centres = (rois[..., :2] + rois[..., 2:]) / 2
    look = model.detector.roi_head(model.detector.first_stage(batch)[1], rois, centres)
    labels, scores = torch.tensor(truth.labels), torch.ones(len(truth))
    found = RawDetections(boxes, labels, scores, look.masks[0].sigmoid(), look.windows[0])
    return postprocess(found, batch.sizes[0], sample.size, model.classes, 0)


def positions(model, frames, found):
    close = {}
    for frame, own in zip(frames, found, strict=True):
        sample, truth = frame.load(), frame.truth[~frame.truth.ignored]
        if not truth:
            continue
        depth, own = sample.depth, own[own.scores >= model.threshold]
        true = np.array([np.median(depth.values[m]) for m in truth.masks.resized(depth.size)])
        hit, _, tried = match_image(own, truth, MATCH_IOU)
        for name, objects, wanted in (
            ("true boxes with the model's masks", with_own_masks(model, sample, truth), true),
            ("true boxes alone", replace(truth, masks=None), true),
            ("the model's right detections", own[hit], true[tried[hit]]),
        ):
            distances = locate(objects, depth, sample.size).distances
            close.setdefault(name, []).extend(np.abs(distances / wanted - 1) < 0.05)
    for name, flags in close.items():
        print(f"distance within 5%, {name}: {np.mean(flags):.1%} of {len(flags)}", flush=True)


if __name__ == "__main__":
    frames, models = open_dataset(sys.argv[1]).splits["val"], [*map(rgbdet.load, sys.argv[2:])]
    model = models[0]
    found = from_results(read_results(model.folder / RESULTS_FILE), frames, model.classes, "")
    calibration(model, frames, found)
    with model.caching():
        positions(model, frames, found)
    aps = [ap_under_faults(model, frames, "coco") for model in models]
    for fault in aps[0]:
        print(f"box AP, {fault}: {np.mean([own[fault] for own in aps]):.1f}")
