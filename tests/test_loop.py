"""From recordings to a dataset, and from a model's drafts back into it."""

import json
from pathlib import Path

import numpy as np
import pytest
from bags import write_bag
from test_scans import write_stray_scan

import rgbdet
from rgbdet.data.checks.inspection import inspect
from rgbdet.data.dataset import open_dataset
from rgbdet.data.splitting.splits import recordings


def test_recordings_and_depth_survive_a_labelling_tool(monkeypatch):
    for start in (0, 60):
        rgbdet.extract(write_bag(Path(f"{start}.bag"), frames=range(start, start + 3)), "data")
    images = []
    for number, image in enumerate(sorted(Path("data/images").iterdir())):
        name = image.rename(
            image.with_name(f"{0x9A1B2C3D * (number + 1) % 16**8:08x}-{image.name}")
        )
        images.append({"id": number, "file_name": name.name, "width": 96, "height": 72})
    document = {"images": images, "annotations": [], "categories": [{"id": 1, "name": "box"}]}
    Path("data/result.json").write_text(json.dumps(document))

    dataset = open_dataset("data")
    walls = [round(1000 * frame.load().depth.median) - 2000 for frame in dataset.frames]
    assert walls in ([0, 1, 2, 60, 61, 62], [60, 61, 62, 0, 1, 2])
    monkeypatch.setattr("rgbdet.data.splitting.splits.duplicate_pairs", lambda _: [])
    groups = recordings(dataset.frames, inspect(dataset.splits, dataset.problems, dataset.notes, 1))
    assert np.array_equal(groups == groups[0], [1, 1, 1, 0, 0, 0])
    assert len(set(groups)) == 2


@pytest.mark.parametrize("real", [False, True])
def test_check_reads_a_stray_scan_from_its_video(real, request):
    shared = request.getfixturevalue("shared") if real else None
    scan = shared / "layouts/stray_scanner" if real else write_stray_scan(Path("scan"))
    result = rgbdet.check(scan)
    assert (result["splits"]["all"]["with_depth"], result["problems"]) == (4, [])
    assert "0.80 to 2.00" in result["depth"]["summary"]
    sample = open_dataset(scan).frames[3].load()
    assert sample.camera == rgbdet.Camera(90, 90, 47.5, 35.5, (72, 96))


def test_a_bag_is_no_dataset():
    with pytest.raises(rgbdet.RgbdetError, match="rgbdet extract"):
        rgbdet.check(write_bag(Path("a.bag")))


def test_a_model_s_drafts_become_labels(model, shell):
    rgbdet.extract(write_bag(Path("a.bag"), frames=range(2)), "data")
    arguments = "data/images", "--json", "--save", "cvat", "labelstudio"
    code, records, _ = shell("predict", model.folder, *arguments, out="drafts", threshold=0)
    assert code == 0
    tasks = json.loads(Path("drafts/labelstudio.json").read_text())
    assert [task["data"]["image"].partition("?d=")[2] for task in tasks] == sorted(
        path.as_posix() for path in Path("data/images").iterdir()
    )
    Path("drafts/cvat.xml").rename("data/annotations.xml")
    frames = open_dataset("data").frames
    assert [n for f in frames for n in f.truth.names] == [r["label"] for r in records] != []
    assert all(frame.depth and frame.recording for frame in frames)
